"""Clients for the AWS services that run or record agents."""

import os
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError

from uaef_pipeline.model.errors import UserError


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
