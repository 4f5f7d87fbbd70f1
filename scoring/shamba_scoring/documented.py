"""Make a dataclass's field docstrings its descriptions in the OpenAPI document."""

from pydantic import ConfigDict, with_config

documented = with_config(ConfigDict(use_attribute_docstrings=True))
