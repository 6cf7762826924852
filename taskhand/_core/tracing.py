"""OpenTelemetry, an extra. Nothing here is imported, or costs anything, unless `traces` is set."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from taskhand import __version__
from taskhand.errors import ConfigError

try:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError as error:
    raise ConfigError("TASKHAND_TRACES needs the `otel` extra: run `uv sync --extra otel`.") from error

_PROPAGATOR = TraceContextTextMapPropagator()
_FLUSH_MILLISECONDS = 3000


class Traces:
    """Exports by OTLP over HTTP, as the standard OTEL_* variables say, unless a provider is already set."""

    def __init__(self, service: str) -> None:
        provider = trace.get_tracer_provider()
        if not isinstance(provider, TracerProvider):
            name = os.environ.get("OTEL_SERVICE_NAME", service)
            provider = TracerProvider(resource=Resource.create({"service.name": name}))
            provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
            trace.set_tracer_provider(provider)
        self._provider = provider
        self.tracer = provider.get_tracer("taskhand", __version__)

    @contextmanager
    def span(
        self, name: str, kind: str, traceparent: str | None, attributes: Mapping[str, str]
    ) -> Iterator[tuple[trace.Span, str]]:
        """A span under `traceparent`, and the traceparent for whatever continues it."""
        parent = _PROPAGATOR.extract({"traceparent": traceparent}) if traceparent else None
        # An exception's text may quote a prompt.
        with self.tracer.start_as_current_span(
            name,
            parent,
            trace.SpanKind[kind],
            attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            carrier: dict[str, str] = {}
            _PROPAGATOR.inject(carrier)
            yield span, carrier.get("traceparent", "")

    def flush(self) -> None:
        self._provider.force_flush(_FLUSH_MILLISECONDS)
