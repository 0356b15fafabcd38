"""Real nginx, with a site file from config/nginx in which only the addresses are changed."""

import getpass
import re
import subprocess

import anthropic
import httpx2 as httpx

from tests.support.gateway import ROOT, eventually
from tests.support.needs import free_port, program
from tests.support.redis import accepts

_MAIN = """
daemon off;
user {user};
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    include site.conf;
}}
"""


class Nginx:
    def __init__(self, folder, site, ports, key):
        """`ports` are the nodes', one for each address in the site's upstream."""
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        text = (ROOT / "config" / "nginx" / site).read_text()
        addresses = dict.fromkeys(re.findall(r"server ([\d.]+:\d+)", text))
        for address, port in zip(addresses, ports, strict=True):
            text = text.replace(f"server {address}", f"server 127.0.0.1:{port}")
        text, listens = re.subn(r"listen 80;", f"listen 127.0.0.1:{self.port};", text)
        assert listens == 1
        (folder / "site.conf").write_text(text)
        (folder / "nginx.conf").write_text(_MAIN.format(user=getpass.getuser()))
        headers = {"x-api-key": key}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        self.anthropic = anthropic.Anthropic(base_url=self.url, api_key=key, max_retries=0)

    def __enter__(self):
        options = ["-p", self.folder, "-c", "nginx.conf", "-e", "error.log"]
        self.process = subprocess.Popen([program("nginx"), *options])
        eventually(lambda: accepts(self.port))
        return self

    def __exit__(self, *error):
        self.http.close()
        self.anthropic.close()
        self.process.terminate()
        self.process.wait(20)
