"""A tenant's resources as a CloudFormation template, which `apply` also works from."""

from typing import Any

import pyarrow as pa

from odolake_collector.lake.specs import EXPORTS, TABLES
from odolake_collector.lake.table import TableSpec
from odolake_collector.rights.export import EXPORT_DAYS

Json = dict[str, Any]


def database_of(tenant: str) -> str:
    """Athena takes no hyphen in the name."""
    return f"odolake_{tenant.replace('-', '_')}"


def template(tenant: str, bucket: str, partition: str = "aws") -> Json:
    database, arn = database_of(tenant), f"arn:{partition}:s3:::{bucket}"
    account = {"Ref": "AWS::AccountId"}
    resources: Json = {
        "Bucket": _resource("S3::Bucket", **_bucket(bucket))
        | {"DeletionPolicy": "Retain", "UpdateReplacePolicy": "Retain"},
        "BucketPolicy": _resource(
            "S3::BucketPolicy", Bucket={"Ref": "Bucket"}, PolicyDocument=_tls_only(arn)
        ),
        "Writer": _policy(f"odolake-{tenant}-writer", _writer(arn)),
        "Reader": _policy(f"odolake-{tenant}-reader", _reader(arn, partition, database)),
        "Database": _resource(
            "Glue::Database", CatalogId=account, DatabaseInput={"Name": database}
        ),
    }
    for spec in TABLES:
        resources[f"Table{spec.name.title()}"] = _resource(
            "Glue::Table",
            CatalogId=account,
            DatabaseName={"Ref": "Database"},
            TableInput=_table(spec, f"s3://{bucket}/{spec.name}"),
        )
    return {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": f"The lake of odolake tenant {tenant}",
        "Resources": resources,
    }


def _resource(kind: str, **properties: Any) -> Json:
    return {"Type": f"AWS::{kind}", "Properties": properties}


def _bucket(name: str) -> Json:
    blocks = ("BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets")
    encryption = {"ServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
    leftovers = {
        "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1},
        "NoncurrentVersionExpiration": {"NoncurrentDays": 1},
    }
    rules = [
        {"Id": "leftovers", "Status": "Enabled", "Prefix": "", **leftovers},
        {
            "Id": EXPORTS,
            "Status": "Enabled",
            "Prefix": f"{EXPORTS}/",
            "ExpirationInDays": EXPORT_DAYS,
        },
    ]
    return {
        "BucketName": name,
        "BucketEncryption": {"ServerSideEncryptionConfiguration": [encryption]},
        "PublicAccessBlockConfiguration": dict.fromkeys(blocks, True),
        "OwnershipControls": {"Rules": [{"ObjectOwnership": "BucketOwnerEnforced"}]},
        "LifecycleConfiguration": {"Rules": rules},
    }


def _document(statements: list[Json]) -> Json:
    return {"Version": "2012-10-17", "Statement": statements}


def _policy(name: str, statements: list[Json]) -> Json:
    return _resource(
        "IAM::ManagedPolicy", ManagedPolicyName=name, PolicyDocument=_document(statements)
    )


def _allow(service: str, actions: str, *resources: str) -> Json:
    named = [f"{service}:{action}" for action in actions.split()]
    return {"Effect": "Allow", "Action": named, "Resource": list(resources)}


def _tls_only(arn: str) -> Json:
    plain = {"Bool": {"aws:SecureTransport": "false"}}
    denial = {"Effect": "Deny", "Principal": "*", "Condition": plain}
    return _document([_allow("s3", "*", arn, f"{arn}/*") | denial])


def _writer(arn: str) -> list[Json]:
    objects = "GetObject PutObject DeleteObject DeleteObjectVersion AbortMultipartUpload"
    return [
        _allow("s3", "ListBucket ListBucketVersions GetBucketVersioning GetBucketLocation", arn),
        _allow("s3", objects, f"{arn}/*"),
    ]


def _reader(arn: str, partition: str, database: str) -> list[Json]:
    """The tables, and neither exports nor tombstones."""
    glue = f"arn:{partition}:glue:*:*"
    catalog = f"{glue}:catalog", f"{glue}:database/{database}", f"{glue}:table/{database}/*"
    return [
        _allow("s3", "ListBucket GetBucketLocation", arn),
        _allow("s3", "GetObject", *(f"{arn}/{spec.name}/*" for spec in TABLES)),
        _allow("glue", "GetDatabase GetTable GetTables GetPartitions", *catalog),
    ]


def _table(spec: TableSpec, location: str) -> Json:
    """Athena takes all but the location from the Delta log."""
    columns = [
        {"Name": field.name.lower(), "Type": _hive_type(field.type)} for field in spec.schema
    ]
    return {
        "Name": spec.name,
        "TableType": "EXTERNAL_TABLE",
        "Parameters": {"table_type": "DELTA", "spark.sql.sources.provider": "delta"},
        "StorageDescriptor": {
            "Location": location,
            "Columns": columns,
            "SerdeInfo": {"Parameters": {"path": location}},
        },
    }


def _hive_type(kind: Any) -> str:
    if pa.types.is_map(kind):
        return f"map<{_hive_type(kind.key_type)},{_hive_type(kind.item_type)}>"
    names = {"int64": "bigint", "bool": "boolean", "date32": "date"}
    plain = str(kind).partition("[")[0]
    return names.get(plain, plain)
