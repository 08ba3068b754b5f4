"""Makes requests to an S3-compatible store, and words its errors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from katib_api.jobs import pod_layout

CHUNK_BYTES = 1 << 20
_PART_BYTES = 8 << 20
_MOST_PARTS = 10_000
_UPLOAD_THREADS = 4
_CHECK_SECRET = "Check the keys in the Secret, and their rights to this bucket."
_FIXES = {
    "AccessDenied": _CHECK_SECRET,
    "ExpiredToken": "Put new keys in the Secret.",
    "InvalidAccessKeyId": _CHECK_SECRET,
    "NoSuchBucket": "Create the bucket.",
    "SignatureDoesNotMatch": _CHECK_SECRET,
}


class StoreError(Exception):
    """The store cannot be used for now. The message names the cause and the fix."""


class Gone(StoreError):
    """An object has been deleted since it was listed."""


class Bucket:
    """The objects below one prefix. After an error it reads the Secret again."""

    def __init__(self, url: str, path: str, secret: Path = Path(pod_layout.STORE_FOLDER)) -> None:
        self._url = url
        self._name, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/{path}/".lstrip("/")
        self._secret = secret

    def keys(self, prefix: str = "") -> dict[str, str]:
        """Return the ETag of each object whose key starts with `prefix`."""
        with self._requesting() as client:
            listing = client.get_paginator("list_objects_v2")
            pages = listing.paginate(Bucket=self._name, Prefix=self._prefix + prefix)
            found = (item for page in pages for item in page.get("Contents", ()))
            return {item["Key"].removeprefix(self._prefix): item["ETag"] for item in found}

    def read(self, key: str) -> Iterator[bytes]:
        with self._requesting() as client:
            body = client.get_object(Bucket=self._name, Key=self._prefix + key)["Body"]
            yield from body.iter_chunks(CHUNK_BYTES)

    def write(self, key: str, content: BinaryIO, size: int) -> None:
        """Upload in parts, of which only a few are in memory. The object appears once whole."""
        from boto3.s3.transfer import TransferConfig

        part = max(_PART_BYTES, size // _MOST_PARTS + 1)
        config = TransferConfig(multipart_chunksize=part, max_concurrency=_UPLOAD_THREADS)
        config.max_in_memory_upload_chunks = _UPLOAD_THREADS
        with self._requesting() as client:
            client.upload_fileobj(content, self._name, self._prefix + key, Config=config)

    def copy(self, source: "Bucket", source_key: str, key: str) -> None:
        """Copy an object within the store, which sends it through no pod."""
        original = {"Bucket": source._name, "Key": source._prefix + source_key}
        with self._requesting() as client:
            client.copy(original, self._name, self._prefix + key)

    def delete(self, key: str) -> None:
        with self._requesting() as client:
            client.delete_object(Bucket=self._name, Key=self._prefix + key)

    @cached_property
    def _client(self) -> Any:
        import boto3
        from botocore.config import Config

        given = {path.name: path.read_text().strip() for path in self._secret.glob("AWS_*")}
        has_ca = given.pop("AWS_CA_BUNDLE", None)
        config = Config(
            connect_timeout=5,
            read_timeout=30,
            retries={"mode": "standard", "total_max_attempts": 2},
            # Many S3-compatible stores refuse the checksums that are sent by default.
            request_checksum_calculation="when_required",
        )
        return boto3.Session().client(
            "s3",
            aws_access_key_id=given.get("AWS_ACCESS_KEY_ID"),
            aws_secret_access_key=given.get("AWS_SECRET_ACCESS_KEY"),
            aws_session_token=given.get("AWS_SESSION_TOKEN"),
            endpoint_url=given.get("AWS_ENDPOINT_URL"),
            region_name=given.get("AWS_REGION"),
            verify=os.fspath(self._secret / "AWS_CA_BUNDLE") if has_ca else None,
            config=config,
        )

    @contextmanager
    def _requesting(self) -> Iterator[Any]:
        from botocore import exceptions

        try:
            yield self._client
        except (exceptions.ClientError, exceptions.BotoCoreError, ValueError) as error:
            failure = self._explain(error)
            if not isinstance(failure, Gone):
                vars(self).pop("_client", None)
            raise failure from error

    def _explain(self, error: Exception) -> StoreError:
        from botocore import exceptions

        if isinstance(error, exceptions.ClientError):
            code, text = (error.response["Error"].get(key, "") for key in ("Code", "Message"))
            fix = _FIXES.get(code, "Check that the store is well, and has room.")
            kind = Gone if code == "NoSuchKey" else StoreError
            return kind(f"{self._url} answers {code}: {text.rstrip('.')}. {fix}")
        if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
            return StoreError(
                f"There are no credentials for {self._url}. It needs a Secret, named in "
                "spec.artifacts.secretName, with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        # Without the request's own path, so that the message is the same at each try.
        detail = str(error).partition(': "')[0].partition("\n")[0].rstrip(".")
        return StoreError(
            f"{self._url} cannot be reached: {detail}. Check that the store is up, and "
            "AWS_ENDPOINT_URL in the Secret."
        )
