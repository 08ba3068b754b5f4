"""Build pykatib's container image and save it as an archive, with Docker, Podman or buildah."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
IMAGE = "localhost/pykatib:dev"
DEFAULT_BASE = "python:3.12-slim"
ENGINES = ("docker", "podman", "buildah")

DEBIAN_BASE_RECIPE = """\
FROM scratch
ADD root.tar /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
"""


@dataclass(frozen=True)
class Engine:
    program: str

    def works(self) -> bool:
        """Return whether the engine answers. Docker's client is often there without its daemon."""
        return shutil.which(self.program) is not None and self._succeeds("info")

    def has(self, image: str) -> bool:
        return self._succeeds("inspect", "--type", "image", image)

    def pull(self, image: str) -> bool:
        return subprocess.run([self.program, "pull", image]).returncode == 0

    def build(self, context: Path, image: str, base: str | None = None) -> None:
        options = ["--file", str(context / "Containerfile"), "--tag", image]
        if base:
            options += ["--build-arg", f"BASE_IMAGE={base}"]
        if certificates := os.environ.get("PIP_CERT"):
            options += ["--secret", f"id=pip-cert,src={certificates}"]
            options += ["--build-arg", "PIP_CERT=/run/secrets/pip-cert"]
        if self.program == "buildah":
            # chroot needs neither a container runtime nor cgroups, so it works inside containers.
            options += ["--layers", "--isolation", "chroot"]
        subprocess.run([self.program, "build", *options, context], check=True)

    def save(self, image: str, archive: Path, name: str | None = None) -> None:
        """Write a Docker archive. Only buildah can give the image another `name` in it."""
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
            partial = Path(scratch, archive.name)
            if self.program == "buildah":
                command = ["push", "--quiet", image, f"docker-archive:{partial}:{name or image}"]
            else:
                command = ["save", "--output", str(partial), image]
            subprocess.run([self.program, *command], check=True)
            partial.replace(archive)

    def _succeeds(self, *arguments: str) -> bool:
        return subprocess.run([self.program, *arguments], capture_output=True).returncode == 0


def debian_source() -> tuple[str, str]:
    """Return the release and the mirror that this machine's apt uses."""
    query = ["apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)", "Label: Debian"]
    lines = subprocess.run(query, capture_output=True, text=True, check=True).stdout.splitlines()
    for release, mirror in map(str.split, lines):
        if "-" not in release:  # Not bookworm-updates or the like.
            return release, mirror
    sys.exit("apt knows no Debian mirror. On Debian, run `apt-get update` first.")


def can_bootstrap() -> bool:
    return os.geteuid() == 0 and all(map(shutil.which, ("debootstrap", "apt-get")))


def bootstrap_base(engine: Engine) -> str:
    """Make, once, a base image of Debian and its Python without a registry. Returns its name."""
    if not can_bootstrap():
        sys.exit("Making a base image needs root on Debian, and the package debootstrap.")
    release, mirror = debian_source()
    image = f"localhost/pykatib-base:{release}"
    if engine.has(image):
        return image
    print(f"Making {image} with debootstrap; this takes a minute or two.", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        root, context = Path(scratch, "root"), Path(scratch, "context")
        packages = "--include=python3,python3-venv,ca-certificates"
        # In a mount namespace of its own, an interrupted debootstrap leaves no mount behind.
        command = ["unshare", "--mount", "debootstrap", "--variant=minbase", packages]
        subprocess.run([*command, release, root, mirror], stdout=subprocess.DEVNULL, check=True)
        context.mkdir()
        pack = ["tar", "--exclude=*.deb", "--exclude=./dev/*", "-cf", str(context / "root.tar")]
        subprocess.run([*pack, "-C", root, "."], check=True)
        (context / "Containerfile").write_text(DEBIAN_BASE_RECIPE)
        engine.build(context, image)
    return image


def choose_engine(wanted: str | None) -> Engine:
    candidates = [wanted] if wanted else ENGINES
    for engine in map(Engine, candidates):
        if engine.works():
            return engine
    sys.exit(f"No working container engine. Tried `info` with: {', '.join(candidates)}.")


def choose_base(engine: Engine, wanted: str | None) -> str:
    if wanted:
        return bootstrap_base(engine) if wanted == "debootstrap" else wanted
    if engine.has(DEFAULT_BASE) or engine.pull(DEFAULT_BASE):
        return DEFAULT_BASE
    if not can_bootstrap():
        sys.exit(f"Cannot pull {DEFAULT_BASE}. Name another base: make image BASE_IMAGE=...")
    print(f"Cannot pull {DEFAULT_BASE}, so the base comes from Debian's packages.", flush=True)
    return bootstrap_base(engine)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=ENGINES, help="default: the first that works")
    parser.add_argument(
        "--base",
        help=f"a Debian image with Python 3.11 or later, or 'debootstrap'; default: {DEFAULT_BASE}",
    )
    parser.add_argument("--output", type=Path, default=ROOT / "dist" / "pykatib-image.tar")
    options = parser.parse_args()

    engine = choose_engine(options.engine)
    try:
        engine.build(ROOT, IMAGE, choose_base(engine, options.base))
        engine.save(IMAGE, options.output)
    except subprocess.CalledProcessError as error:
        sys.exit(f"`{error.cmd[0]} {error.cmd[1]}` failed with exit code {error.returncode}.")
    print(f"Wrote {IMAGE} to {options.output}")


if __name__ == "__main__":
    main()
