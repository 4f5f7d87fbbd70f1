# The image of every Shamba service. From the repository's root:
#   docker build -f deploy/Dockerfile -t shamba .
# It has no torch: services run models with onnxruntime. Train networks on another machine.

FROM python:3.14-trixie AS build
COPY . /source
RUN python -m venv /opt/shamba && /opt/shamba/bin/pip install --no-cache-dir '/source[scaleout]'

FROM python:3.14-slim-trixie
# LightGBM needs OpenMP's runtime.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home shamba \
    && install -d -o shamba -g shamba -m 700 /var/lib/shamba
COPY --from=build /opt/shamba /opt/shamba
ENV PATH=/opt/shamba/bin:$PATH SHAMBA_HOME=/var/lib/shamba HOME=/tmp
USER 10001:10001
ENTRYPOINT ["shamba"]
CMD ["up"]
