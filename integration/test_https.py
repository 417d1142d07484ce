"""https remotes, against git-http-backend behind TLS."""

import urllib.parse

import pytest
import trustme

from harness.https import PROXIED_HOST, HttpsServer, Proxy

pytestmark = pytest.mark.once


@pytest.fixture
def repo(make_repo):
    return make_repo({"a": "1"})


@pytest.fixture
def trusted(https, monkeypatch):
    """The server, with its CA in the system's trust store."""
    monkeypatch.setenv("SSL_CERT_FILE", str(https.ca_file))
    return https


@pytest.fixture
def public(trusted):
    trusted.password = None
    return trusted


def test_a_ca_file(root, home, https, repo, serve):
    https.password = None
    url = https.url(repo)
    (root / "empty").write_text("not PEM")

    assert "give it as ca_file" in serve(url).refusal()
    assert "cannot read ca_file" in serve(url, gitsnap_ca_file=f"{root}/missing").refusal()
    assert "holds no certificate" in serve(url, gitsnap_ca_file=f"{root}/empty").refusal()
    assert serve({url: [{"ca_file": str(https.ca_file)}]}).read("a") == b"1"
    assert serve(url, gitfs_ssl_verify=False).read("a") == b"1"


def test_a_ca_that_is_taken_out_of_the_file_is_trusted_no_longer(https, repo, serve):
    https.password = None
    salt = serve(https.url(repo), gitsnap_ca_file=str(https.ca_file))
    assert salt.read("a") == b"1"

    trustme.CA().cert_pem.write_to_path(https.ca_file)

    assert "give it as ca_file" in str(salt.runner("gitsnap.update"))


def test_a_client_certificate(public, repo, serve):
    certificate, key = public.require_client_certificate()
    url = public.url(repo)

    assert "wants a client certificate" in serve(url).refusal()
    assert "cannot use the client certificate" in serve({url: {"client_cert": key}}).refusal()
    assert serve({url: {"client_cert": certificate, "client_key": key}}).read("a") == b"1"


def test_ca_certificate_proxy_and_header_from_gits_config(home, https, repo, serve, closing):
    certificate, key = https.require_client_certificate()
    proxy, url = closing(Proxy()), https.url(repo, PROXIED_HOST)
    https.user, https.password = "a", "b"
    (home / ".gitconfig").write_text(
        f'[http]\n sslCAInfo = /missing\n proxy = {proxy.url}\n[http "{url}"]\n'
        f" sslCAInfo = {https.ca_file}\n sslCert = {certificate}\n sslKey = {key}\n"
        " extraHeader = Authorization: Basic YTpi\n"
    )

    assert serve(url).read("a") == b"1"
    assert proxy.tunnels


@pytest.mark.parametrize("way", ["gitfs_proxy", "https_proxy", "HTTPS_PROXY", "ALL_PROXY"])
def test_a_proxy(public, repo, serve, closing, monkeypatch, way):
    proxy = closing(Proxy())
    monkeypatch.setenv(way, proxy.url)
    config = {way: proxy.url} if way == "gitfs_proxy" else {}

    assert serve(public.url(repo, PROXIED_HOST), **config).read("a") == b"1"
    assert proxy.tunnels


def test_no_proxy_exempts_a_host_from_gits_proxy(home, public, repo, serve, closing, monkeypatch):
    proxy = closing(Proxy())
    (home / ".gitconfig").write_text(f"[http]\n proxy = {proxy.url}\n")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    assert serve(public.url(repo)).read("a") == b"1"
    assert proxy.tunnels == 0


def test_a_proxy_that_fails_is_named_and_its_password_is_not(public, repo, serve, closing):
    wrong = closing(Proxy()).url.replace("pr%40xy", "hunter2")

    reasons = [
        serve(public.url(repo), gitfs_proxy=proxy).refusal()
        for proxy in (wrong, "http://via:hunter2@127.0.0.1:1")
    ]

    assert "the proxy wants another login" in reasons[0]
    assert "cannot reach the proxy" in reasons[1]
    assert "hunter2" not in str(reasons)


def test_a_redirect_takes_no_configured_password_along(root, home, trusted, repo, serve, closing):
    trusted.moved_to = target = closing(HttpsServer(root, trusted.authority))
    salt = serve(trusted.url(repo), gitfs_user=target.user, gitfs_password=target.password)
    assert "put the new URL in the config" in salt.refusal()
    assert target.logins == []

    target.password = None
    salt.fileserver.update()

    assert salt.read("a") == b"1"


def test_a_password_with_special_characters_in_the_url(trusted, repo, serve):
    login = f"{trusted.user}:{urllib.parse.quote(trusted.password, safe='')}@"

    assert serve(trusted.url(repo).replace("https://", f"HTTPS://{login}")).read("a") == b"1"


def test_netrc(home, trusted, repo, serve):
    netrc = home / ".netrc"
    netrc.write_text("machine 127.0.0.1 login deploy password hunter2\n")
    salt = serve(trusted.url(repo))
    assert f"Check the login for 127.0.0.1 in {netrc}" in salt.refusal()

    netrc.write_text(f'machine 127.0.0.1\n login deploy\n password "{trusted.password}"\n')
    salt.fileserver.update()

    assert salt.read("a") == b"1"


@pytest.mark.parametrize("user", ["", "deploy@"])
def test_a_credential_helper(home, trusted, repo, serve, user):
    url = trusted.url(repo)
    (home / ".gitconfig").write_text("[credential]\n helper = store\n")
    stored = home / ".git-credentials"
    stored.write_text(url.replace("://", "://deploy:stale@") + "\n")
    salt = serve(url.replace("://", f"://{user}"))
    assert "credential helper" in salt.refusal()
    assert "stale" in stored.read_text(), "nothing is erased"

    trusted.password = "stale"
    salt.fileserver.update()

    assert salt.read("a") == b"1"


def test_a_helper_gets_the_variables_that_are_named(home, trusted, repo, serve, monkeypatch):
    trusted.password = "from-the-environment"
    monkeypatch.setenv("VAULT_TOKEN", trusted.password)
    (home / ".gitconfig").write_text(
        f"[credential]\n username = {trusted.user}\n"
        ' helper = "!f() { test $VAULT_TOKEN && echo password=$VAULT_TOKEN; }; f"\n'
    )

    assert "gitsnap_pass_env" in serve(trusted.url(repo)).refusal()
    assert serve(trusted.url(repo), gitsnap_pass_env=["VAULT_*"]).read("a") == b"1"


def test_a_password_file_is_read_at_each_fetch(root, trusted, repo, serve):
    token = root / "token"
    login = {"user": trusted.user, "password_file": str(token)}
    salt = serve({trusted.url(repo): login}, gitfs_password="outranked")
    assert "cannot read password_file" in salt.refusal()
    daemon = salt.daemon()

    for version, ending in (("first", "\n"), ("second", "\r\n"), ("third", "")):
        trusted.password = f"{version} token "
        token.write_bytes(f"{trusted.password}{ending}".encode())
        repo.push({"a": version})
        salt.fileserver.update()
        assert salt.read("a") == version.encode()
    assert salt.daemon() == daemon


def test_a_server_that_takes_no_password(trusted, repo, serve):
    trusted.challenge = "Negotiate"

    assert "only Kerberos" in serve(trusted.url(repo)).refusal()
