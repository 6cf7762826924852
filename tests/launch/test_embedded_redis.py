"""The embedded Redis, real and fake."""

import stat

import pytest
import redis

from harness import RedisServer, eventually
from taskhand._launch.embedded import ADDRESS_FILE, advertised_redis, find_redis
from taskhand.errors import ConfigError


@pytest.fixture(scope="module", params=[True, False], ids=["redis-server", "fakeredis"])
def server(request):
    with RedisServer(real=request.param) as server:
        yield server


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(request, server):
    server.flush()
    with server.client(protocol=request.param) as client:
        yield client


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("password", [None, "wrong"])
def test_it_serves_nobody_without_the_password(server, password, protocol):
    with pytest.raises(redis.AuthenticationError):
        redis.Redis(port=server.port, password=password, protocol=protocol, retry=None).get("key")


def test_lists_pipelines_scripts_and_large_values_work(client):
    large = bytes(range(256)) * 8000
    assert client.pipeline().lpush("queue", large).llen("queue").execute() == [1, 1]
    assert list(client.brpop("queue", 1)) == [b"queue", large]
    assert client.brpop("queue", 0.05) is None
    assert client.register_script("return redis.call('incrby', KEYS[1], ARGV[1])")(["count"], [5]) == 5
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        client.lpush("count", "x")


def test_a_subscriber_hears_a_publisher(client):
    with client.pubsub() as subscriber:
        subscriber.subscribe("news")
        assert subscriber.get_message(timeout=30)["type"] == "subscribe"
        client.publish("news", "hello")
        assert subscriber.get_message(timeout=30)["data"] == b"hello"
    eventually(lambda: client.publish("news", "anyone?") == 0)


def test_the_address_is_found_only_while_its_owner_runs(tmp_path):
    with pytest.raises(ConfigError, match="TASKHAND_REDIS_URL"):
        find_redis(tmp_path)
    with advertised_redis(tmp_path) as first:
        assert find_redis(tmp_path) == first.url
        assert stat.S_IMODE((tmp_path / ADDRESS_FILE).stat().st_mode) == 0o600
        with pytest.raises(ConfigError, match="already running"), advertised_redis(tmp_path):
            pass
    with pytest.raises(ConfigError, match="TASKHAND_REDIS_URL"):
        find_redis(tmp_path)
    with advertised_redis(tmp_path) as second:
        assert second.url == first.url
