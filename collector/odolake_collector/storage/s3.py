"""A store under an S3 prefix. Credentials, region and endpoint are boto3's usual ones."""

import contextlib
import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from odolake_collector.storage.store import Change, Entry, StorageError

_RACES = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_connecting = threading.Lock()


@dataclass(frozen=True)
class S3Store:
    url: str
    remote = True

    @property
    def bucket(self) -> str:
        return self.url.removeprefix("s3://").partition("/")[0]

    @property
    def client(self) -> Any:
        return _connection()[1]

    def path(self, key: str = "") -> str:
        """The whole key in the bucket."""
        prefix = self.url.removeprefix("s3://").partition("/")[2].strip("/")
        return f"{prefix}/{key}" if prefix else key

    def child(self, prefix: str) -> "S3Store":
        return S3Store(f"{self.url.rstrip('/')}/{prefix}")

    def get(self, key: str) -> bytes | None:
        return self._get(key)[0]

    def put(self, key: str, content: bytes | memoryview) -> None:
        with self.explained():
            self.client.put_object(Bucket=self.bucket, Key=self.path(key), Body=bytes(content))

    def update(self, key: str, change: Change) -> bytes:
        while True:
            current, tag = self._get(key)
            content = change(current)
            if content == current:
                return content
            condition = {"IfNoneMatch": "*"} if current is None else {"IfMatch": tag}
            with self.explained(unless=_RACES):
                self.client.put_object(
                    Bucket=self.bucket, Key=self.path(key), Body=content, **condition
                )
                return content

    def entries(self, prefix: str = "") -> list[Entry]:
        skip = len(self.path())
        return [
            Entry(item["Key"][skip:], item["Size"], item["LastModified"].timestamp(), item["ETag"])
            for page in self._pages(prefix)
            for item in page.get("Contents", ())
            if not item["Key"].endswith("/")
        ]

    def folders(self, prefix: str = "") -> list[str]:
        return [
            item["Prefix"].split("/")[-2]
            for page in self._pages(prefix, Delimiter="/")
            for item in page.get("CommonPrefixes", ())
        ]

    def delete(self, keys: Iterable[str]) -> None:
        self.delete_objects([{"Key": self.path(key)} for key in keys])

    def delete_objects(self, objects: list[dict[str, str]]) -> None:
        for start in range(0, len(objects), 1000):
            with self.explained():
                request = {"Objects": objects[start : start + 1000], "Quiet": True}
                reply = self.client.delete_objects(Bucket=self.bucket, Delete=request)
            if errors := reply.get("Errors"):
                raise StorageError(f"{self.url}: cannot delete: {errors[0].get('Message')}")

    def forget_versions(self) -> None:
        with self.explained():
            if "Status" not in self.client.get_bucket_versioning(Bucket=self.bucket):
                return
            paginator = self.client.get_paginator("list_object_versions")
            pages = list(paginator.paginate(Bucket=self.bucket, Prefix=self.path()))
        old = [v for page in pages for v in page.get("Versions", ()) if not v["IsLatest"]]
        # The markers go last: without its marker, an old version would be current again.
        for items in (old, [marker for page in pages for marker in page.get("DeleteMarkers", ())]):
            self.delete_objects([{"Key": v["Key"], "VersionId": v["VersionId"]} for v in items])

    def sync(self, key: str) -> None:
        """S3 has made it durable already."""

    def arrow(self) -> tuple[Any, str]:
        options = tuple(sorted(self.delta_options().items()))
        return _arrow_file_system(options), f"{self.bucket}/{self.path()}".rstrip("/")

    def delta_options(self) -> dict[str, str]:
        """boto3's findings, so that all three S3 clients act as one identity on one endpoint."""
        session, client = _connection()
        with self.explained():
            found = session.get_credentials()
            if found is None:
                raise StorageError(f"{self.url}: no AWS credentials; set AWS_PROFILE or the keys")
            credentials = found.get_frozen_credentials()
        options = {
            "aws_access_key_id": credentials.access_key,
            "aws_secret_access_key": credentials.secret_key,
            "aws_session_token": credentials.token,
            "aws_region": session.region_name or "us-east-1",
            "max_retries": "3",  # vehicles keep their data, so failing early costs nothing
            "retry_timeout": "20s",
        }
        endpoint = client.meta.endpoint_url
        if not endpoint.endswith(".amazonaws.com"):
            options |= {"aws_endpoint_url": endpoint, "aws_allow_http": "true"}
        return {name: value for name, value in options.items() if value}

    @contextlib.contextmanager
    def explained(self, unless: tuple[str, ...] = ()) -> Iterator[None]:
        """Turns boto3's errors into ours, and passes over those with the given codes."""
        try:
            yield
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code")
            if code == "NoSuchBucket" and code not in unless:
                remedy = "check its name, or run `odolake init --make-buckets`"
                raise StorageError(f"there is no bucket {self.bucket}; {remedy}") from error
            if code not in unless:
                raise StorageError(f"{self.url}: {error}") from error
        except BotoCoreError as error:
            raise StorageError(f"{self.url}: {error}") from error

    def _get(self, key: str) -> tuple[bytes | None, str]:
        with self.explained(unless=("NoSuchKey",)):
            reply = self.client.get_object(Bucket=self.bucket, Key=self.path(key))
            return reply["Body"].read(), reply["ETag"]
        return None, ""

    def _pages(self, prefix: str, **options: str) -> Iterator[Any]:
        folder = self.path(prefix.rstrip("/") + "/" if prefix else "")
        with self.explained():
            paginator = self.client.get_paginator("list_objects_v2")
            yield from paginator.paginate(Bucket=self.bucket, Prefix=folder, **options)


def _connection() -> tuple[Any, Any]:
    with _connecting:  # making a boto3 client is not thread-safe
        return _connect(os.environ.get("AWS_ENDPOINT_URL"))


@cache
def _connect(endpoint: str | None) -> tuple[Any, Any]:
    session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
    config = Config(
        connect_timeout=5,
        read_timeout=30,
        retries={"mode": "standard", "total_max_attempts": 3},
        max_pool_connections=32,
    )
    return session, session.client("s3", config=config)


@lru_cache(maxsize=2)
def _arrow_file_system(items: tuple[tuple[str, str], ...]) -> Any:
    from pyarrow.fs import S3FileSystem

    options = dict(items)
    return S3FileSystem(
        access_key=options["aws_access_key_id"],
        secret_key=options["aws_secret_access_key"],
        session_token=options.get("aws_session_token"),
        region=options["aws_region"],
        endpoint_override=options.get("aws_endpoint_url"),
        connect_timeout=5,
        request_timeout=30,
    )
