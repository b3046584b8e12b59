"""Which forge, API and token a remote gets. Nothing here opens a connection."""

import pytest

from gradfix._bot.orders import ForgeKind, Orders
from gradfix._bot.remotes import parse_remote
from gradfix._bot.sites import Sites
from gradfix._bot.tokens import token_for, without_tokens
from gradfix._results import GradfixError

GITHUB, GITLAB, GITEA = ForgeKind


def site(url, *others, environment=None, **orders):
    remotes = [parse_remote(each) for each in (url, *others)]
    return Sites(remotes, Orders(**orders), environment or {}).of(remotes[0])


@pytest.mark.parametrize(
    ("url", "kind", "api", "project"),
    [
        ("https://github.com/o/r", GITHUB, "https://api.github.com", "o/r"),
        ("http://u:pw@GitHub.com:80/o/r.git/", GITHUB, "https://api.github.com", "o/r"),
        ("git@github.com:o/r.git", GITHUB, "https://api.github.com", "o/r"),
        ("https://corp.ghe.com/o/r", GITHUB, "https://api.corp.ghe.com", "o/r"),
        ("https://github.corp.test/o/r", GITHUB, "https://github.corp.test/api/v3", "o/r"),
        ("ssh://git@gitlab.com:22/g/sub/r.git", GITLAB, "https://gitlab.com/api/v4", "g/sub/r"),
        ("https://codeberg.org/o/r", GITEA, "https://codeberg.org/api/v1", "o/r"),
        ("https://forgejo.test:8443/at/o/r", GITEA, "https://forgejo.test:8443/at/api/v1", "o/r"),
    ],
)
def test_from_the_remote(url, kind, api, project):
    found = site(url)
    assert (found.kind, found.api_url, found.project) == (kind, api, project)
    assert "pw" not in found.clone_url
    assert not found.clone_url.startswith("http:")


def test_overrides():
    assert site("https://git.test/o/r", forge=GITEA).api_url == "https://git.test/api/v1"
    assert site("https://github.com/o/r", forge=GITEA).kind is GITHUB
    found = site("https://git.test/at/g/sub/r", api_url="https://git.test/at/api/v4/")
    assert (found.kind, found.project) == (GITLAB, "g/sub/r")
    assert found.clone_url == "https://git.test/at/g/sub/r.git"
    assert site("https://git.test/o/r", environment={"GH_HOST": "git.test"}).kind is GITHUB


def test_the_api_url_is_for_its_own_host_in_a_mixed_list():
    urls, api = ("https://github.com/o/r", "https://git.test/o/r"), "https://git.test/x/api/v1"
    assert site(*urls, api_url=api).api_url == "https://api.github.com"
    assert site(*reversed(urls), api_url=api).api_url == api


@pytest.mark.parametrize(
    ("url", "api", "serves_git"),
    [
        ("https://github.com/o/r", "https://api.github.com", True),
        ("http://git.test/o/r", "http://git.test/api/v1", True),
        ("http://git.test/o/r", "https://git.test/api/v1", False),
        ("https://mirror.test/o/r", "https://git.test/api/v1", False),
    ],
)
def test_git_gets_the_token_only_on_the_apis_host(url, api, serves_git):
    assert site(url, api_url=api).serves_git is serves_git


@pytest.mark.parametrize(
    ("urls", "orders", "cure"),
    [
        (["https://git.test/o/r"], {}, "--forge github, gitlab or gitea"),
        (["file:///srv/o/r"], {"forge": GITEA}, "--api-url"),
        (["http://gitea.test/o/r"], {}, "--api-url http://gitea.test/api/v1"),
        (["https://a.test/o/r", "https://b.test/o/r"], {"api_url": "https://c.test"}, "several"),
        (["https://a.test/o/r"], {"api_url": "https://u:pw@a.test"}, "no credentials"),
        (["https://a.test/r"], {}, "owner and the name"),
        (["https://a.test/o/../r"], {}, "owner and the name"),
        (["https://a.test:port/o/r"], {}, "no valid host"),
        (["ssh://-oProxyCommand=x/o/r"], {}, "no valid host"),
        (["git://a.test/o/r"], {}, "must use HTTPS"),
    ],
)
def test_refusals(urls, orders, cure):
    with pytest.raises(GradfixError, match=cure):
        site(*urls, **orders)


def chosen(host, variables, *others, **orders):
    environment = dict((*word.split("="), "secret")[:2] for word in variables.split())
    urls = [f"https://{each}/o/r" for each in (host, *others)]
    try:
        return token_for(site(*urls, environment=environment, **orders), environment).variable
    except GradfixError as error:
        assert f"no token for {host}" in str(error)
        return None


@pytest.mark.parametrize(
    ("host", "variables", "alone", "in_a_mixed_list"),
    [
        ("github.com", "GITHUB_TOKEN", "GITHUB_TOKEN", "GITHUB_TOKEN"),
        ("github.com", "GRADFIX_TOKEN GH_TOKEN", "GRADFIX_TOKEN", "GH_TOKEN"),
        ("github.com", "GITLAB_TOKEN GITEA_TOKEN GH_ENTERPRISE_TOKEN", None, None),
        ("github.com", "GITHUB_TOKEN GITHUB_SERVER_URL=https://corp.test", None, None),
        ("corp.test", "GH_TOKEN GITHUB_SERVER_URL=https://corp.test", "GH_TOKEN", "GH_TOKEN"),
        ("github.com.other.test", "GITHUB_TOKEN GH_TOKEN", None, None),
        ("github.corp.test", "GH_ENTERPRISE_TOKEN", "GH_ENTERPRISE_TOKEN", None),
        ("gitlab.com", "GITLAB_TOKEN GITHUB_TOKEN", "GITLAB_TOKEN", "GITLAB_TOKEN"),
        ("gitlab.com", "GITLAB_TOKEN CI_SERVER_URL=https://corp.test", None, None),
        ("gitlab.corp.test", "GITLAB_TOKEN", None, None),
        ("corp.test", "GITLAB_TOKEN GITLAB_HOST=corp.test", "GITLAB_TOKEN", "GITLAB_TOKEN"),
        ("gitlab.test:8443", "GITLAB_TOKEN GITLAB_HOST=gitlab.test", None, None),
        ("codeberg.org", "FORGEJO_TOKEN", "FORGEJO_TOKEN", None),
        ("codeberg.org", "GITEA_TOKEN GITEA_SERVER_URL=https://corp.test", None, None),
    ],
)
def test_which_host_gets_which_token(host, variables, alone, in_a_mixed_list):
    assert chosen(host, variables) == alone
    assert chosen(host, variables, "elsewhere.test") == in_a_mixed_list


def test_naming_the_api_says_whose_the_usual_token_is():
    api = "https://corp.test/api/v3"
    assert chosen("corp.test", "GITHUB_TOKEN", api_url=api) == "GITHUB_TOKEN"
    assert chosen("corp.test", "GITHUB_TOKEN", "github.com", api_url=api) is None


def test_a_hosts_own_variable_fits_no_other_host():
    own = "GRADFIX_TOKEN_GIT__LAB_TEST_3000"
    assert chosen("git-lab.test:3000", f"GRADFIX_TOKEN {own}", forge=GITEA) == own
    for other in ("git.lab.test:3000", "git..lab.test:3000", "git__lab.test:3000", "git-lab.test"):
        assert chosen(other, own, forge=GITEA) is None


def test_a_malformed_token_is_not_echoed():
    with pytest.raises(GradfixError, match=r"^GH_TOKEN holds a character that no token has$"):
        token_for(site("https://github.com/o/r"), {"GH_TOKEN": "two\nlines"})


def test_children_inherit_no_token():
    names = ["GRADFIX_TOKEN", "GRADFIX_TOKEN_A_TEST", "GH_TOKEN", "GITEA_TOKEN", "PATH"]
    assert without_tokens(dict.fromkeys(names, "x")) == {"PATH": "x"}
