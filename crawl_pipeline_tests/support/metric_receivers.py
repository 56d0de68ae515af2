"""Loopback receivers of StatsD and OTLP, which give what they got in one form."""

import gzip
import socket
from collections import namedtuple
from contextlib import contextmanager, suppress

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from crawl_pipeline_tests.support.http_servers import http_server

Point = namedtuple("Point", "name type value tags")


class StatsdReceiver:
    def __init__(self, server):
        self._server, self.lines = server, []
        self.variables = {"STATSD_HOST": "127.0.0.1", "STATSD_PORT": server.getsockname()[1]}

    def take(self):
        """What came since the last call. On loopback, a datagram is there once it is sent."""
        points = []
        with suppress(BlockingIOError):
            while line := self._server.recv(1_000).decode().strip():
                self.lines.append(line)
                head, letter, tags = line.split("|")
                name, value = head.split(":")
                tags = dict(tag.split(":") for tag in tags.removeprefix("#").split(","))
                kind = {"c": "counter", "g": "gauge", "ms": "timer"}[letter]
                points.append(Point(name, kind, float(value), tags))
        return points


class OtlpReceiver:
    def __init__(self):
        self.headers, self.resources, self.metrics, self._taken = [], [], [], 0
        self.answer, self.reply = lambda: 200, b""

    def respond(self, headers, body):
        body = gzip.decompress(body) if headers["Content-Encoding"] == "gzip" else body
        (sent,) = ExportMetricsServiceRequest.FromString(body).resource_metrics
        self.headers.append(headers)
        self.resources.append(_as_dict(sent.resource.attributes))
        self.metrics += sent.scope_metrics[0].metrics
        return self.answer(), self.reply

    def take(self):
        """What came since the last call."""
        points = []
        for metric in self.metrics[self._taken :]:
            data = metric.WhichOneof("data")
            kind = {"sum": "counter", "gauge": "gauge", "histogram": "timer"}[data]
            for point in getattr(metric, data).data_points:
                value = point.sum if kind == "timer" else point.as_int or point.as_double
                points.append(Point(metric.name, kind, value, _as_dict(point.attributes)))
        self._taken = len(self.metrics)
        return points


def _as_dict(attributes):
    return {attribute.key: attribute.value.string_value for attribute in attributes}


@contextmanager
def statsd_receiver():
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.setblocking(False)
        yield StatsdReceiver(server)


@contextmanager
def otlp_receiver():
    receiver = OtlpReceiver()
    with http_server(receiver.respond) as address:
        receiver.variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{address}"}
        yield receiver
