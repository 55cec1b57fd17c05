"""Posting an alert to a webhook."""

import json
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError

TIMEOUT_SECONDS = 5.0  # For a webhook or the broker to answer.


class NotSent(Exception):
    """A message could not be sent. The text can be logged, since it holds no address and no secret."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """A sighting and a secret go to the address that was given, and to no other."""


def post(webhook: str, headers: Mapping[str, str], body: Mapping[str, Any]) -> None:
    own = {"Content-Type": "application/json", "Idempotency-Key": f"{body['alert']}-{body['hit']['id']}"}
    try:
        request = urllib.request.Request(webhook, json.dumps(body).encode(), {**headers, **own})
        urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
    except HTTPError as error:
        error.close()
        raise NotSent(f"status {error.code}") from None
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        raise NotSent(getattr(cause, "strerror", None) or type(cause).__name__) from None
