"""Credential detection by content. Every secret here is random data that is built at run time."""

import base64
import json
import string
import textwrap
from random import Random

import pytest

from leadline.documents import contains_credential

BASE64 = string.ascii_letters + string.digits + "+/"


def generate_secret(length, alphabet=string.ascii_letters + string.digits):
    return "".join(Random(length).choices(alphabet, k=length))


def build_key_block(label="PRIVATE KEY", body=None, headers=""):
    body = body or "\n".join(textwrap.wrap(generate_secret(1600, BASE64), 64))
    return f"-----BEGIN {label}-----\n{headers}{body}\n-----END {label}-----\n"


AWS_KEY_ID = "AKIA" + generate_secret(16, string.ascii_uppercase)
SECRETS = {
    "pkcs8": build_key_block(),
    "ed25519": build_key_block(body=generate_secret(64, BASE64)),
    "openssh": build_key_block("OPENSSH PRIVATE KEY"),
    "encrypted": build_key_block("RSA PRIVATE KEY", headers="Proc-Type: 4,ENCRYPTED\n\n"),
    "pgp": build_key_block("PGP PRIVATE KEY BLOCK", headers="Version: GnuPG v2\n\n"),
    "yaml": "key: |\n" + textwrap.indent(build_key_block("EC PRIVATE KEY"), "    "),
    "service_account": json.dumps({"type": "service_account", "private_key": build_key_block()}),
    "after_placeholder": build_key_block(body="...") + "Ours:\n" + build_key_block(),
    "putty": f"Private-Lines: 1\n{generate_secret(48)}\n",
    "kubeconfig": f"client-key-data: {base64.b64encode(build_key_block().encode()).decode()}",
    "aws_csv": f"Access key ID,Secret access key\n{AWS_KEY_ID},{generate_secret(40, BASE64)}\n",
    "aws_variable": f"export AWS_SECRET_ACCESS_KEY={generate_secret(40, BASE64)}\n",
    "azure": f"AccountName=a;AccountKey={generate_secret(86, BASE64)}==;",
    "github": f"token = 'ghp_{generate_secret(36)}'",
    "github_fine_grained": f"github_pat_{generate_secret(22)}_{generate_secret(59)}",
    "gitlab": f"glpat-{generate_secret(20)}",
    "slack": f"xoxb-{'7' * 12}-{'8' * 13}-{generate_secret(24)}",
    "stripe": f"sk_live_{generate_secret(24)}",
    "anthropic": f"sk-ant-api03-{generate_secret(95)}",
    "openai": f"sk-proj-{generate_secret(74)}T3BlbkFJ{generate_secret(73)}",
    "hugging_face": f"hf_{generate_secret(34, string.ascii_letters)}",
    "npm": f"_authToken=npm_{generate_secret(36)}",
}
NON_SECRETS = {
    "empty": "",
    "header_in_prose": "The file starts with -----BEGIN PRIVATE KEY----- and has mode 0600. " * 9,
    "truncated_body": build_key_block(body=generate_secret(64) + "\n...\n" + generate_secret(32)),
    "placeholder_body": build_key_block(body="X" * 128),
    "prose_body": build_key_block(body="Paste the private key that you downloaded here\n" * 3),
    "public_key": build_key_block("PUBLIC KEY"),
    "certificate": build_key_block("CERTIFICATE"),
    "aws_example": "aws_secret_access_key = wJalrXUtnFEMI/K7MDENG/bPxRfiCY" + "EXAMPLEKEY",
    "aws_key_id_in_log": f"{AWS_KEY_ID} deployed {generate_secret(40, '0123456789abcdef')}\n",
    "github_placeholder": "ghp_" + "x" * 36,
    "github_example": "gho_" + "16C7e42F292c6912E7710c838347Ae178B4a",
    "stripe_test_key": f"sk_test_{generate_secret(24)}",
    "identifier": "hf_" + "loadpretrainedtokenizerfromthecach",
    "token_inside_base64url": f"{generate_secret(9)}ghp_{generate_secret(36)}",
}


@pytest.mark.parametrize("name", SECRETS)
def test_secret_is_detected_in_each_encoding(name):
    text = f"Notes\n{SECRETS[name]}\nEnd"
    assert contains_credential(text.encode())
    assert contains_credential(text.replace("\n", "\r\n").encode("utf-16"))


@pytest.mark.parametrize("name", NON_SECRETS)
def test_documentation_is_not_a_credential(name):
    assert not contains_credential(NON_SECRETS[name].encode())
