"""Creating the template's resources through boto3. Running it again puts them right."""

import json
from typing import Any

import boto3

from odolake_collector.cloud.template import Json, template
from odolake_collector.storage.s3 import S3Store
from odolake_wire.errors import OdolakeError


def provision(tenant: str, bucket: str, in_use: bool) -> list[str]:
    """Returns a line for each thing that is now there. `in_use` says that the tenant has it."""
    store = S3Store(f"s3://{bucket}")
    with store.explained(unless=("NoSuchBucket",)):
        if not in_use and store.client.list_objects_v2(Bucket=bucket, MaxKeys=1)["KeyCount"]:
            raise OdolakeError(f"{store.url} holds other data, whose rules would be replaced")
    parts = _parts(tenant, store)
    session = boto3.Session(region_name=store.client.meta.region_name)
    with store.explained():
        _private_bucket(store, parts)
        rules = list(map(_lifecycle_rule, parts["Bucket"]["LifecycleConfiguration"]["Rules"]))
        store.client.put_bucket_lifecycle_configuration(
            Bucket=bucket, LifecycleConfiguration={"Rules": rules}
        )
        arns = [_policy(session.client("iam"), parts[name]) for name in ("Writer", "Reader")]
        tables = [part["TableInput"] for part in parts.values() if "TableInput" in part]
        database = _catalog(
            store, session.client("glue"), parts["Database"]["DatabaseInput"], tables
        )
    return [f"bucket {store.url}", *(f"policy {arn}" for arn in arns), f"Glue database {database}"]


def make_missing_buckets(urls: list[str]) -> list[str]:
    """Returns those that it made. One that exists may hold other things, so it is left as it is.
    They get no lifecycle: its prefixes are those of a tenant's own bucket."""
    made = []
    for url in urls:
        store = S3Store(f"s3://{S3Store(url).bucket}")
        with store.explained():
            try:
                store.client.list_objects_v2(Bucket=store.bucket, MaxKeys=1)
            except store.client.exceptions.NoSuchBucket:
                _private_bucket(store, _parts("shared", store))
                made.append(store.url)
    return made


def _parts(tenant: str, store: S3Store) -> Json:
    resources = template(tenant, store.bucket, store.client.meta.partition)["Resources"]
    return {name: resource["Properties"] for name, resource in resources.items()}


def _private_bucket(store: S3Store, parts: Json) -> None:
    wanted, policy = parts["Bucket"], parts["BucketPolicy"]["PolicyDocument"]
    s3, at = store.client, {"Bucket": store.bucket}
    region = s3.meta.region_name
    place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
    with store.explained(unless=("BucketAlreadyOwnedByYou",)):
        s3.create_bucket(**at, **({} if region in ("us-east-1", "aws-global") else place))
    s3.put_public_access_block(
        **at, PublicAccessBlockConfiguration=wanted["PublicAccessBlockConfiguration"]
    )
    s3.put_bucket_ownership_controls(**at, OwnershipControls=wanted["OwnershipControls"])
    encryption = [
        {"ApplyServerSideEncryptionByDefault": rule["ServerSideEncryptionByDefault"]}
        for rule in wanted["BucketEncryption"]["ServerSideEncryptionConfiguration"]
    ]
    s3.put_bucket_encryption(**at, ServerSideEncryptionConfiguration={"Rules": encryption})
    if s3.meta.endpoint_url.startswith("https://"):  # on a plain one it would lock everyone out
        s3.put_bucket_policy(**at, Policy=json.dumps(policy))


def _lifecycle_rule(rule: Json) -> Json:
    """CloudFormation and the API spell three keys differently."""
    rule = dict(rule)
    rule |= {"ID": rule.pop("Id"), "Filter": {"Prefix": rule.pop("Prefix")}}
    if days := rule.pop("ExpirationInDays", None):
        rule["Expiration"] = {"Days": days}
    return rule


def _policy(iam: Any, wanted: Json) -> str:
    name, document = wanted["ManagedPolicyName"], json.dumps(wanted["PolicyDocument"])
    pages = iam.get_paginator("list_policies").paginate(Scope="Local")
    found = next((p for page in pages for p in page["Policies"] if p["PolicyName"] == name), None)
    if found is None:
        return str(iam.create_policy(PolicyName=name, PolicyDocument=document)["Policy"]["Arn"])
    at = {"PolicyArn": found["Arn"]}
    current = iam.get_policy_version(**at, VersionId=found["DefaultVersionId"])["PolicyVersion"]
    if current["Document"] != wanted["PolicyDocument"]:
        iam.create_policy_version(**at, PolicyDocument=document, SetAsDefault=True)
        iam.delete_policy_version(**at, VersionId=found["DefaultVersionId"])  # IAM keeps five
    return str(found["Arn"])


def _catalog(store: S3Store, glue: Any, database: Json, tables: list[Json]) -> str:
    with store.explained(unless=("AlreadyExistsException",)):
        glue.create_database(DatabaseInput=database)
    for table in tables:
        try:
            glue.create_table(DatabaseName=database["Name"], TableInput=table)
        except glue.exceptions.AlreadyExistsException:
            glue.update_table(DatabaseName=database["Name"], TableInput=table)
    return str(database["Name"])
