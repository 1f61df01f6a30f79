"""What a tenant needs on AWS: a bucket, two policies and the Glue catalog."""
