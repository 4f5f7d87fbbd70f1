from tests.support.lender import lender, lender_template

__all__ = ["lender", "lender_template"]
