"""Builders and scripted services that several test packages share."""
