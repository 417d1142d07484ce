"""Repositories and a master's config that follow from a seed."""

import random
import subprocess
from dataclasses import dataclass, field

from harness.repo import GIT_ENV

BRANCHES = ["master", "main", "dev", "qa", "feat/x", "2024"]
TAGS = ["v1", "v2.0", "dev"]
ENVS = ["base", "dev", "qa", "prod", "feat/x", "v1"]
DIRS = ["", "salt/", "salt/web/", "lib/", "lib/deep/er/"]
NAMES = ["a.sls", "b.conf", "init.sls", "naïve x[1].txt", "_modules/m.py"]
# Each kind has a name of its own, by which the documented differences are recognised.
LINKS = {
    "link": "b.conf",
    "chain": "link",
    "up": "../a.sls",
    "dangling": "nothing",
    "loop": "loop",
    "dirlink": "_modules",
    "escape": "/a.sls",
}
ROOTS = ["", "salt", "salt/", "salt/web", "lib", "absent"]
MOUNTPOINTS = ["", "web", "salt://web", "salt://x/y", "lib/"]
PATTERNS = ["base", "dev", "q?", "v*", r"v\d.*", "(?!qa).*", "feat/*", "prod|dev", "[a-f0-9]*"]
TOPS = [
    "{{ saltenv }}:\n  '*': [common, app]\n",
    "{{ saltenv }}:\n  'web*': [app, 'extra.*']\n  'os:Plan9': [match: grain, common]\n",
    "base:\n  '*': [common]\ndev:\n  '*': [app]\nprod:\n  'db*': [app]\n",
    "{{ saltenv }}:\n  '*': [common, mounted.common, ignore_missing: true]\n",
]


@dataclass
class Repository:
    url: str
    branches: list
    tags: list
    commits: list = field(default_factory=list)


class Seeded:
    """Makes choices that follow from a seed."""

    def __init__(self, seed):
        self._random = random.Random(seed)

    def _number(self, low, high):
        return self._random.randint(low, high)

    def _pick(self, choices):
        return self._random.choice(choices)

    def _some(self, choices, most):
        return self._random.sample(choices, self._number(1, most))

    def _chance(self, chance):
        return self._random.random() < chance

    def _options(self, chance, **choices):
        return {
            name: self._pick(values) for name, values in choices.items() if self._chance(chance)
        }


class Setup(Seeded):
    """config is for stock Salt. requests holds the (saltenv, pillarenv) of some pillar compiles."""

    def __init__(self, seed, root):
        super().__init__(seed)
        # One form for all repositories: with both, gitsnap differs on purpose.
        self._app_file = self._pick(["app.sls", "app/init.sls"])
        # Likewise, stock's sha type cannot read an annotated tag.
        self._annotates = self._chance(0.6)
        self.repos = [self._repository(root / f"r{n}.git", n) for n in range(self._number(1, 3))]
        self.config = {**self._fileserver(root), **self._pillar(root)}
        envs = [None, *ENVS, "master", "nope"]
        pillarenv = self._pick([*ENVS, "base", "base", "dev"])
        self.requests = [(None, None), (self._pick(envs), None), (self._pick(envs), pillarenv)]

    def _repository(self, path, number):
        branches = [b for b in BRANCHES if self._chance(0.85 if b == "master" else 0.5)] or ["dev"]
        repo = Repository(f"file://{path}", branches, [t for t in TAGS if self._chance(0.4)])
        refs = [f"heads/{b}" for b in branches for _ in range(2)] + [f"tags/{t}" for t in repo.tags]
        script = b""
        for mark, ref in enumerate([*refs, "pull/7/head"], 1):
            script += f"commit refs/{ref}\nmark :{mark}\n".encode()
            script += b"committer test <test@example.com> 1 +0000\ndata 0\ndeleteall\n"
            label = f"r{number} {ref} {mark}"
            for name, (mode, content) in (self._files(label) | self._pillar_files(label)).items():
                script += b"M %o inline %s\ndata %d\n%s\n" % (
                    mode,
                    name.encode(),
                    len(content),
                    content,
                )
            if self._chance(0.2):
                script += b"M 160000 %s salt/submodule\n" % (b"1" * 40)
        git = ["git", "--git-dir", path]
        subprocess.run([*git, "init", "-q", "--bare", "--template="], env=GIT_ENV, check=True)
        subprocess.run([*git, "fast-import", "--quiet"], input=script, env=GIT_ENV, check=True)
        for tag in repo.tags:
            if self._annotates and self._chance(0.7):
                annotate = ["tag", "-f", "-a", "-m", tag, tag, f"refs/tags/{tag}"]
                subprocess.run([*git, *annotate], env=GIT_ENV, check=True, capture_output=True)
        listing = [*git, "rev-list", f"refs/heads/{branches[0]}"]
        repo.commits = subprocess.check_output(listing, env=GIT_ENV, text=True).split()
        return repo

    def _files(self, label):
        files = {}
        for directory in DIRS:
            for name in NAMES:
                if self._chance(0.3):
                    content = self._pick([label.encode(), b"", b"\0\xff\r\n" * 9 + label.encode()])
                    files[directory + name] = (self._pick([0o100644, 0o100755]), content)
            for name, target in LINKS.items():
                if self._chance(0.08) and (directory or name != "up"):
                    files[directory + name] = (0o120000, target.encode())
            if self._chance(0.1):
                files[directory + "contested"] = (self._pick([0o120000, 0o100644]), b"a.sls")
        return files

    def _pillar_files(self, label):
        key = label.split()[0]
        files = {
            "common.sls": f"who: {label}\nnested: {{{key}: {label}, all: [{label}]}}\n",
            "values.yaml": f"value: {label}\n",
            "extra/one.sls": f"extra: {{{key}: '{{{{ saltenv }}}} {{{{ grains.os }}}}'}}\n",
        }
        if self._chance(0.9):
            files["top.sls"] = self._pick(TOPS)
        if self._chance(0.93):
            files[self._app_file] = self._pick(
                [
                    f"app: {{from: {label}, list: [{key}]}}\n",
                    "{% import_yaml 'values.yaml' as v %}app: {{ v | json }}\n",
                    "include: [extra.one: {key: included}]\napp: {env: '{{ opts.pillarenv }}'}\n",
                ]
                * 6
                + ["{{ broken"]
            )
        return {
            directory + name: (0o100644, content.encode())
            for directory in ["pillar/", *([""] if self._chance(0.7) else [])]
            for name, content in files.items()
        }

    def _refs(self, repo):
        return [*repo.branches, *repo.tags, "absent"]

    def _env_sections(self, refs):
        sections = []
        for env in self._some(ENVS, 3):
            options = self._options(0.5, ref=refs, root=ROOTS, mountpoint=MOUNTPOINTS)
            sections += [{env: _pairs(options)}] if options else []
        return sections

    def _shared_options(self, chance, refs):
        heads = "+refs/heads/*:refs/remotes/origin/*"
        pulls = "+refs/pull/*/head:refs/remotes/origin/pr/*"
        with_sha = ["branch", "tag", "sha"] if self._annotates else ["branch", "sha"]
        return self._options(
            chance * 2, base=refs, root=ROOTS, mountpoint=MOUNTPOINTS
        ) | self._options(
            chance,
            fallback=refs,
            ref_types=[["branch"], ["tag"], ["tag", "branch"], "Branch, tag", with_sha],
            saltenv_whitelist=[self._some(PATTERNS, 4), "base,dev"],
            saltenv_blacklist=[self._some(PATTERNS, 2)],
            disable_saltenv_mapping=[True, False],
            refspecs=[[heads, "+refs/tags/*:refs/tags/*", pulls]],
            update_interval=[3600, "3600"],
        )

    def _fileserver(self, root):
        remotes = []
        for number in range(self._number(1, 4)):
            repo = self._pick(self.repos)
            refs = [*self._refs(repo), repo.commits[-1], f"origin/{repo.branches[0]}"]
            refs += [] if self._annotates else ["tags/v1"]
            options = self._shared_options(0.15, refs) | self._options(0.12, all_saltenvs=refs)
            if self._chance(0.3) and (sections := self._env_sections(refs)):
                options["saltenv"] = sections
            remotes.append(self._entry(repo.url, options, f"files{number}", remotes))
        shared = self._shared_options(0.08, [*BRANCHES, 2024])
        if self._chance(0.25):
            shared["saltenv"] = self._env_sections(BRANCHES)
        (root / "roots").mkdir()
        (root / "roots" / "b.conf").write_text("roots")
        backends = [["gitfs"], ["git"], ["gitfs"], ["roots", "gitfs"], ["gitfs", "roots"]]
        return {
            "fileserver_backend": self._pick(backends),
            "file_roots": {env: [str(root / "roots")] for env in ("base", "prod")},
            "gitfs_remotes": remotes,
            **{f"gitfs_{name}": value for name, value in shared.items()},
            **self._options(0.4, hash_type=["md5", "sha1", "sha512"], file_buffer_size=[16]),
        }

    def _entry(self, heading, options, name, earlier):
        """Stock wants a name on a repeated entry."""
        if heading in str(earlier) or self._chance(0.2):
            options["name"] = name
        return {heading: _pairs(options)} if options else heading

    def _pillar(self, root):
        shared = self._options(0.2, base=BRANCHES, branch=["__env__", "dev"], fallback=BRANCHES)
        shared |= self._options(0.15, env=ENVS, includes=[False]) | self._options(
            0.6, root=["pillar"]
        )
        entries = []
        for number in range(self._number(1, 3)):
            repo = self._pick(self.repos)
            refs = self._refs(repo)
            ref = self._pick(["__env__", "__env__", self._pick(refs), repo.branches[0], ""])
            options = self._options(
                0.3, env=[*ENVS, "base", "base", "__env__"], root=["pillar", "pillar/"]
            )
            options |= self._options(0.15, fallback=refs, mountpoint=["mounted", "salt://mounted/"])
            if ref == "__env__":
                options |= self._options(0.25, base=refs, all_saltenvs=refs)
            entries.append(
                self._entry(f"{ref} {repo.url}".strip(), options, f"pillar{number}", entries)
            )
        split = self._number(1, len(entries)) if self._chance(0.3) else len(entries)
        (root / "pillar").mkdir()
        (root / "pillar" / "top.sls").write_text("{{ saltenv }}:\n  '*': [local]\n")
        (root / "pillar" / "local.sls").write_text("who: roots\nnested: {all: [roots], roots: 1}\n")
        return {
            "ext_pillar": [{"git": block} for block in (entries[:split], entries[split:]) if block],
            **{f"git_pillar_{name}": value for name, value in shared.items()},
            **self._options(
                0.25,
                pillar_roots=[{env: [str(root / "pillar")]} for env in ("base", "__env__")],
                pillar_source_merging_strategy=["recurse", "overwrite", "none", "aggregate"],
                pillar_merge_lists=[True],
                pillar_includes_override_sls=[True],
                pillarenv_from_saltenv=[True],
                ext_pillar_first=[True],
            ),
            **self._options(0.08, pillarenv=ENVS),
        }


def _pairs(options):
    return [{name: value} for name, value in options.items()]
