FROM python:3.13-slim

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY taskhand /src/taskhand
COPY api /src/api
COPY workers /src/workers
COPY config /src/config
RUN pip install --constraint /src/constraints.txt "/src[a2a,ag-ui,anthropic,images,mcp,otel,search]"

# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 1000 taskhand \
    && install -d -o taskhand -g taskhand /app /app/safe /app/.taskhand /app/.taskhand/files
WORKDIR /app
COPY --chown=taskhand config config
USER taskhand

EXPOSE 8000 5555
CMD ["taskhand", "api", "--host", "0.0.0.0"]
