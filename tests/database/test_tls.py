"""Through the tunnel, a server's certificate is compared with the host in the database's URL."""

from dataclasses import replace

import pytest

from ci_lib.errors import ServiceFault
from ci_lib.perf.history import open_history

VERIFYING_OPTIONS = {"postgresql": "sslmode=verify-full&sslrootcert=", "mariadb": "ssl_check_hostname=true&ssl_ca="}


@pytest.mark.parametrize("kind", VERIFYING_OPTIONS)
def test_the_certificate_must_be_for_the_urls_host_and_not_for_the_tunnels_end(kind, sshd, request):
    server = request.getfixturevalue(kind)
    database = server.database()
    url = f"{database.url}?{VERIFYING_OPTIONS[kind]}{server.certificate}"
    by_address = replace(database, url=url, tunnel=sshd.tunnel())
    by_name = replace(by_address, url=url.replace("127.0.0.1", "localhost"))

    with open_history(by_name) as history:
        assert history.findings("ck") == []
    with pytest.raises(ServiceFault, match="certificate"), open_history(by_address):
        pass
