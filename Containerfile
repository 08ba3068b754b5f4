# One image for every service, the sidecar and the launcher. `make image` builds it.
# Steps run from the least often changed to the most, so a source change rebuilds one thin layer.

# Any Debian-based image with Python 3.11 or later.
ARG BASE_IMAGE=python:3.12-slim


FROM ${BASE_IMAGE} AS launcher
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
COPY metrics_collector/launcher /launcher
# Static, because it is copied into trainers' containers, whatever C library they have.
RUN cc -O2 -static -Wall -Wextra -Werror -s -o /katib-launcher /launcher/*.c


FROM ${BASE_IMAGE} AS package
# Where pip finds the certificates of a private index or proxy: /run/secrets/pip-cert, if given.
ARG PIP_CERT
COPY requirements/tools.txt /tools.txt
RUN --mount=type=secret,id=pip-cert \
    python3 -m venv /opt/pykatib \
    && /opt/pykatib/bin/pip install --no-cache-dir --constraint /tools.txt hatchling
COPY . /source
RUN /opt/pykatib/bin/pip install --no-index --no-deps --no-build-isolation --no-warn-script-location \
    --root /staged /source


FROM ${BASE_IMAGE}
ARG PIP_CERT
# Python cannot cache byte code on a read-only file system. pip compiles what it installs, but
# slim images come with the standard library uncompiled.
RUN python3 -m compileall -q -x '/(tests?|site-packages)/' \
        "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && python3 -m venv /opt/pykatib
COPY requirements/image.txt /opt/pykatib/requirements.txt
RUN --mount=type=secret,id=pip-cert \
    /opt/pykatib/bin/pip install --no-cache-dir --no-deps --requirement /opt/pykatib/requirements.txt
# The Kubernetes client fails to import without a home, and the UID may have no entry to name one.
ENV PATH=/opt/pykatib/bin:${PATH} PYTHONUNBUFFERED=1 HOME=/tmp
# A number, so that the kubelet can check runAsNonRoot. Any other UID works as well.
USER 65532:65532
ENTRYPOINT ["katib"]
COPY --from=launcher /katib-launcher /usr/local/bin/katib-launcher
COPY --from=package /staged/opt/pykatib /opt/pykatib
