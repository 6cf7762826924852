from taskhand._core.tenant_secrets import Secrets
from taskhand_workers.workflows.holdings import Holdings


class Account:
    def __init__(self, who, pin):
        self._who, self._pin = who, pin

    def pay(self):
        pass


def test_no_hash_of_a_secret_is_stored():
    def holdings(who, pin):
        (secrets := Secrets("acme")).load({"PIN": pin})
        return Holdings(secrets).of(Account(who, pin).pay, holdings)

    assert holdings("ada", "4821") == holdings("ada", "7390") != holdings("bob", "7390")
