"""Redaction of secrets whose values are not known. Every secret here is made up."""

import json
import random
import string
from pathlib import Path

import pytest

from envbuilder.errors import MachineError
from envbuilder.util.redaction import format_single_line, redact_suspected_secrets, strip_control_characters
from envbuilder.util.redaction.urls import find_url_userinfo, strip_url_credentials_and_query

BASE62 = string.ascii_letters + string.digits
SHA1 = "9f2c41d7be03a85c6e1f4b90d27a3c58e6b1f704"
SHA256 = SHA1 + "5d0e8a3b7c19f642e0b5a7d3"
UUID = "3f9a1c52-7be4-40d8-9c61-a25e0b7d4f13"
TOKEN = "q7Rt2mK9xW4vB8nL3pZ6cH1dF5sJ0yGe"


@pytest.mark.parametrize("value", ["madeup", "made&up;1,2!", "MADEUP01aaaaaaaaaaaaaaaa"])
@pytest.mark.parametrize(
    "template",
    [
        "DB_PASS=%s",
        "db_pass: %s",
        "- name: DB_PASSWORD\n  value: %s",
        "PGPASSWORD=%s psql",
        "MYSQL_PWD=%s",
        "DBPASS=%s",
        "MYTOKEN=%s",
        "apikey: %s",
        "privatekey=%s",
        "export WANDB_KEY=%s",
        "STRIPE_KEY=%s",
        "GITHUB_PAT=%s",
        "SECRET_KEY_BASE=%s",
        "API_TOKEN_2=%s",
        "spring.datasource.password = %s",
        "train.py --hf-token %s --epochs 3",
        "train.py --wandb_key %s",
        "train.py --db-password=%s",
        "train.py --pass %s",
        "AccountName=a;AccountKey=%s;EndpointSuffix=example.org",
        "Server=db;Pwd=%s;",
        "X-Api-Key: %s",
        "PRIVATE-TOKEN: %s",
        "Authorization: %s",
        "Namespace(lr=0.1, hub_token=%s)",
        "//registry.example.org/:_authToken=%s",
        "<password>%s</password>",
        "curl -s -u ada:%s https://example.org",
        "machine example.org login ada password %s",
        "İİİ clientSecret: %s",
    ],
)
def test_value_of_secret_like_name_is_redacted(template, value):
    assert redact_suspected_secrets(template % value) == template % "[secret]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"apiKey": "a \\" b", "n": 1}', '{"apiKey": [secret], "n": 1}'),
        (r'"{\"password\": \"a b\", \"n\": 1}"', r'"{\"password\": [secret], \"n\": 1}"'),
        ("[('X-Api-Key', 'madeup'), ('a', 'b')]", "[('X-Api-Key', [secret]), ('a', 'b')]"),
        ('password: str = "madeup"', "password: str = [secret]"),
        ("os.environ['HF_TOKEN'] = 'madeup'", "os.environ['HF_TOKEN'] = [secret]"),
        ("['train.py', '--hf-token', 'madeup']", "['train.py', '--hf-token', [secret]]"),
        ("db:\n  password: |\n    made\n    up\n  port: 1", "db:\n  password: [secret]\n  port: 1"),
        ("password='madeup", "password=[secret]"),
        (f"password='{'a ' * 300}' n", "password=[secret] n"),
        ("password=123456 token=12345678", "password=[secret] token=[secret]"),
        ("GET /a?token=abc&page=2", "GET /a?token=[secret]&page=2"),
        ("token: made-up-value-here", "token: [secret]"),
        ("vendor_key: madeup0123456789", "vendor_key: [secret]"),
        ("--vendor-key madeup0123456789", "--vendor-key [secret]"),
        (f"using {TOKEN}.", "using [secret]."),
        (f"using MADEUP{TOKEN} /scratch/data", "using [secret] /scratch/data"),
        (f"wandb login {SHA1}", "wandb login [secret]"),
        (f"using {UUID}", "using [secret]"),
        (f"https://example.org/hooks/{TOKEN}", "https://example.org/hooks/[secret]"),
        (f"SERVICE={TOKEN}", "SERVICE=[secret]"),
    ],
)
def test_secret_is_redacted_and_its_context_kept(text, expected):
    assert redact_suspected_secrets(text) == expected
    assert redact_suspected_secrets(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        f"sha256:{SHA256} --hash=sha256:{SHA256} sha256={TOKEN}",
        f"{SHA256}  model.bin",
        f"Expected sha256 {SHA256}\n     Got        {SHA256}",
        f"commit {SHA1}\ngit+https://example.org/a/b@{SHA1}\nHEAD is now at {SHA1}\ntorch_git_version: {SHA1}",
        f"GPU-{UUID} MIG-{UUID} CUDA_VISIBLE_DEVICES=GPU-{UUID},GPU-{UUID}",
        "undefined symbol: _ZN2at4_ops5zeros4callEN3c108ArrayRefINS2_6SymIntEEENS2_8optionalINS2_10ScalarTypeEEE",
        "libc10.so(_ZN3c105ErrorC2ENS_14SourceLocationESs+0x57) [0x00007f3a5c2b1d87]",
        "__nvJitLinkAddData_12_1 cublasLtMatmulAlgoGetHeuristic CUBLAS_STATUS_NOT_SUPPORTED cusparseSpMM_bufferSize",
        "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_warpgroupsize1x1x1 ampere_sgemm_128x64_nn",
        "torch-2.8.0+cu128-cp312-cp312-manylinux_2_28_x86_64.whl pytorch-2.1.0-cuda120_py311h7f8d2a1_300.conda",
        f'File "/opt/store/stacks/{SHA256}/lib/x.py" /opt/cache/archive-v0/{TOKEN}/bin runs/{SHA1}/model.pt',
        "tests/test_auth.py::test_token PASSED\ntest_api_key: AssertionError\ntests/test_password.py:12: in f",
        "tests/test_models.py::TestGPT2LMHeadModel::test_fp16[Qwen2VLForConditionalGeneration-bf16]",
        "Qwen/Qwen2.5-VL-72B-Instruct-AWQ TheBloke/Llama-2-7B-Chat-GPTQ stabilityai/sdxl-turbo",
        "pad_token=0 eos_token='</s>' unk_token='[UNK]' max_new_tokens=512 token=None use_auth_token=True",
        "3 passed, 1 failed; forward pass: 0.3 s; PASS: test_one; first_pass=yes; BYPASS=yes; pass=3",
        "KeyError: 'key=value' key: encoder.layer.0.weight sort_key=length --metric-key accuracy",
        "/etc/passwd: No such file\nPWD=/opt/work TOKEN_FILE=/run/token HF_TOKEN=<HF_TOKEN> --token --verbose",
        'token = os.environ["HF_TOKEN"]; login(password=password); tokenizer: bert-base-uncased',
        "ssh://git@example.org/a http://example.org:8080/a@b https://example.org/a?page=2",
    ],
)
def test_diagnostic_text_is_kept(text):
    assert redact_suspected_secrets(text) == text


@pytest.mark.parametrize(
    "alphabet",
    ["0123456789abcdef", string.ascii_uppercase + "234567", string.ascii_letters, BASE62, BASE62 + "+/", BASE62 + "-_"],
)
@pytest.mark.parametrize("length", [24, 32, 64])
def test_random_tokens_are_redacted(alphabet, length):
    generator = random.Random(length)
    tokens = ["".join(generator.choices(alphabet, k=length)) for _ in range(300)]
    assert sum(redact_suspected_secrets(token) == "[secret]" for token in tokens) >= 0.97 * len(tokens)


def test_error_messages_lose_url_credentials():
    error = MachineError(f"https://ada:a/b@example.org/t/{TOKEN}/simple?token=abc&page=2 is not responding.")
    assert str(error) == "https://example.org/simple?token=[secret]&page=2 is not responding."


def test_url_for_a_spec_loses_its_query():
    url = "https://ada:madeup@example.org/a.whl?x=1&token=abc#egg=a"
    assert (find_url_userinfo(url), strip_url_credentials_and_query(url)) == (
        "ada:madeup",
        "https://example.org/a.whl#egg=a",
    )


def test_control_characters_are_stripped():
    text = "\x1b[1;31ma\x1b(B\x1b]0;title\x07\x00\u202e\udc80é\tb\r\nc\rd"
    assert strip_control_characters(text) == "aé\tb\nc\nd"
    assert format_single_line(text) == "aé b c d"


def test_sample_logs_are_unchanged():
    directory = Path(__file__).parents[2] / "analysis/diagnosis/logs"
    logs = [json.loads(line)["log"] for line in (directory / "public.jsonl").read_text().splitlines()]
    logs.append((directory / "passing.log").read_text())
    assert list(map(redact_suspected_secrets, logs)) == logs
