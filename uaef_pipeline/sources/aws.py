"""What calling agents on AWS and reading their logs have in common."""

import os
import re
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError

from uaef_pipeline.model.errors import UserError

RUNTIME_ARN = re.compile(
    r"(?P<runtime>arn:aws[\w-]*:bedrock-agentcore:(?P<region>[a-z0-9-]+):\d{12}:runtime/(?P<id>[\w-]+))"
    r"(?:/runtime-endpoint/(?P<endpoint>\w+))?"
)


def aws_client(service: Any, region: str | None, config: Config) -> Any:
    """Finds the credentials now, so that their absence is never mistaken for an agent's failure."""
    try:
        session = boto3.Session(region_name=region or os.environ.get("AWS_REGION"))
        credentials = session.get_credentials()
        if credentials is None:
            raise UserError(f"No AWS credentials were found for {service}. Set AWS_PROFILE, or sign in to AWS.")
        credentials.get_frozen_credentials()
        return session.client(service, config=config)
    except BotoCoreError as error:
        raise UserError(f"Cannot set up AWS for {service}: {error} Check AWS_PROFILE and AWS_REGION.") from None
