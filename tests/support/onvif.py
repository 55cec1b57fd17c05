"""An imitation of an ONVIF camera, on loopback. Its XML is written out by hand, from ONVIF's specifications."""

import base64
import hashlib
import re
import socket
import threading
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler
from urllib.request import parse_http_list, parse_keqv_list
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from tests.support.recorded_streams import serving_on

ENVELOPE = """<?xml version="1.0" encoding="UTF-8"?>
<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:tt="http://www.onvif.org/ver10/schema"
 xmlns:tds="http://www.onvif.org/ver10/device/wsdl" xmlns:trt="http://www.onvif.org/ver10/media/wsdl"
 xmlns:ter="http://www.onvif.org/ver10/error" xmlns:dn="http://www.onvif.org/ver10/network/wsdl"
 xmlns:a="http://schemas.xmlsoap.org/ws/2004/08/addressing" xmlns:d="http://schemas.xmlsoap.org/ws/2005/04/discovery">
<s:Header>{header}</s:Header><s:Body>{body}</s:Body></s:Envelope>"""
FAULT = """<s:Fault><s:Code><s:Value>s:Sender</s:Value><s:Subcode><s:Value>ter:{code}</s:Value></s:Subcode></s:Code>
<s:Reason><s:Text xml:lang="en">The request failed.</s:Text></s:Reason></s:Fault>"""
CLOCK = """<tds:GetSystemDateAndTimeResponse><tds:SystemDateAndTime><tt:DateTimeType>Manual</tt:DateTimeType>
<tt:DaylightSavings>false</tt:DaylightSavings><tt:UTCDateTime>
<tt:Time><tt:Hour>{0.hour}</tt:Hour><tt:Minute>{0.minute}</tt:Minute><tt:Second>{0.second}</tt:Second></tt:Time>
<tt:Date><tt:Year>{0.year}</tt:Year><tt:Month>{0.month}</tt:Month><tt:Day>{0.day}</tt:Day></tt:Date>
</tt:UTCDateTime></tds:SystemDateAndTime></tds:GetSystemDateAndTimeResponse>"""
CAPABILITIES = """<tds:GetCapabilitiesResponse><tds:Capabilities><tt:Media><tt:XAddr>{0}</tt:XAddr>
<tt:StreamingCapabilities><tt:RTP_RTSP_TCP>true</tt:RTP_RTSP_TCP></tt:StreamingCapabilities>
</tt:Media></tds:Capabilities></tds:GetCapabilitiesResponse>"""
PROFILE = """<trt:Profiles token="{0}" fixed="true"><tt:Name>Profile {0}</tt:Name>
<tt:VideoSourceConfiguration token="of-{1}"><tt:Name>Video</tt:Name><tt:UseCount>2</tt:UseCount>
<tt:SourceToken>{1}</tt:SourceToken><tt:Bounds x="0" y="0" width="640" height="480"/></tt:VideoSourceConfiguration>
</trt:Profiles>"""
STREAM = """<trt:GetStreamUriResponse><trt:MediaUri><tt:Uri>{0}</tt:Uri>
<tt:InvalidAfterConnect>false</tt:InvalidAfterConnect><tt:InvalidAfterReboot>false</tt:InvalidAfterReboot>
<tt:Timeout>PT60S</tt:Timeout></trt:MediaUri></trt:GetStreamUriResponse>"""
MATCH_HEADER = """<a:MessageID>urn:uuid:{0}</a:MessageID><a:RelatesTo>{1}</a:RelatesTo>
<a:To>http://schemas.xmlsoap.org/ws/2004/08/addressing/role/anonymous</a:To>
<a:Action>http://schemas.xmlsoap.org/ws/2005/04/discovery/ProbeMatches</a:Action>"""
MATCH = """<d:ProbeMatches><d:ProbeMatch><a:EndpointReference><a:Address>urn:uuid:{0}</a:Address></a:EndpointReference>
<d:Types>dn:NetworkVideoTransmitter tds:Device</d:Types>
<d:Scopes>onvif://www.onvif.org/name/{0} onvif://www.onvif.org/hardware/Drawn%20One</d:Scopes>
<d:XAddrs>{1}</d:XAddrs><d:MetadataVersion>1</d:MetadataVersion></d:ProbeMatch></d:ProbeMatches>"""
GROUP = ("239.255.255.250", 3702)


def probe_match(name, addresses, question="urn:uuid:1"):
    return ENVELOPE.format(header=MATCH_HEADER.format(name, question), body=MATCH.format(name, addresses)).encode()


def _md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()


class OnvifCamera:
    """`profiles` are pairs of a video source's name and a stream's address, or None for an empty channel.

    Its clock is an hour out. With `http_digest` it takes HTTP's digest and ignores WS-Security's.
    """

    def __init__(self, profiles, login=("admin", "hunter2"), host="127.0.0.1", http_digest=False):
        self.profiles, self.login, self.host, self.http_digest = profiles, login, host, http_digest
        self.media, self.redirect = None, None  # Where it says that its media service is, and where it redirects to.
        self.requests, self.wrong_logins = [], 0

    def now(self):
        return datetime.now(timezone.utc) - timedelta(hours=1)

    def _has_token(self, request):
        if request.find(".//{*}UsernameToken") is None:
            return False
        user, digest, nonce, created = (
            request.findtext(f".//{{*}}{name}") for name in ("Username", "Password", "Nonce", "Created")
        )
        wanted = hashlib.sha1(base64.b64decode(nonce) + created.encode() + self.login[1].encode()).digest()
        age = self.now() - datetime.fromisoformat(created.replace("Z", "+00:00"))
        is_right = (user, base64.b64decode(digest)) == (self.login[0], wanted) and abs(age.total_seconds()) < 120
        self.wrong_logins += not is_right
        return is_right

    def _has_digest(self, header):
        if not header:
            return False
        said = parse_keqv_list(parse_http_list(header.removeprefix("Digest ")))
        secret, asked = _md5(self.login[0], "camera", self.login[1]), _md5("POST", said["uri"])
        return said["response"] == _md5(secret, "once", said["nc"], said["cnonce"], "auth", asked)

    def answer(self, path, authorization, request):
        """A status and a SOAP body."""
        call = request.find("{*}Body")[0]
        name = call.tag.partition("}")[2]
        if name == "GetSystemDateAndTime":
            return 200, CLOCK.format(self.now())
        if self.login and self.http_digest and not self._has_digest(authorization):
            return 401, None
        if self.login and not self.http_digest and not self._has_token(request):
            return 400, FAULT.format(code="NotAuthorized")
        if (path, name) == ("/onvif/device_service", "GetCapabilities"):
            return 200, CAPABILITIES.format(self.media or f"http://{self.address}/onvif/Media")
        if (path, name) == ("/onvif/Media", "GetProfiles"):
            listed = "".join(PROFILE.format(number, source) for number, (source, _) in enumerate(self.profiles))
            return 200, f"<trt:GetProfilesResponse>{listed}</trt:GetProfilesResponse>"
        if name == "GetStreamUri" and (uri := self.profiles[int(call.findtext("{*}ProfileToken"))][1]):
            return 200, STREAM.format(escape(uri))
        return 400, FAULT.format(code="ActionNotSupported")

    @contextmanager
    def serving(self):
        camera = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                camera.requests.append(sent := self.rfile.read(int(self.headers["Content-Length"])))
                status, body = camera.answer(self.path, self.headers["Authorization"], ElementTree.fromstring(sent))
                data = ENVELOPE.format(header="", body=body).encode() if body and not camera.redirect else b""
                self.send_response(307 if camera.redirect and status == 200 else status)
                if camera.redirect:
                    self.send_header("Location", camera.redirect)
                if status == 401:
                    self.send_header("WWW-Authenticate", 'Digest realm="camera", nonce="once", qop="auth"')
                self.send_header("Content-Type", "application/soap+xml; charset=utf-8")
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

        with serving_on(self.host, Handler) as self.address:
            yield self


def answer_probes(name, host, addresses):
    """Answer WS-Discovery from `host`, until the process ends. Call it only where loopback is the one interface."""
    listener, sender = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(GROUP)
    membership = socket.inet_aton(GROUP[0]) + socket.inet_aton("127.0.0.1")
    listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
    sender.bind((host, 0))

    def run():
        while True:
            question, asker = listener.recvfrom(65_535)
            if b"NetworkVideoTransmitter" in question:
                number = re.search(rb"urn:uuid:[\w-]+", question)[0].decode()
                sender.sendto(b"not XML", asker)
                sender.sendto(probe_match(name, addresses, number), asker)

    threading.Thread(target=run, daemon=True).start()
