"""Errors as Python's and PHP's libraries word them."""

import pytest

from qwp.admin.causes import cause_of

STATUS_WORDINGS = [
    "HTTPError: {} Error: for url: https://api.example.com/charges",
    "HTTPStatusError: Error '{} ' for url 'https://api.example.com/charges'",
    "RequestException: `POST https://api.example.com/charges` resulted in a `{} ` response:",
    "HTTPError: HTTP Error {}: ",
    "ClientResponseError: {}, message='', url='https://api.example.com'",
    "MaxRetryError: (Caused by ResponseError('too many {} error responses'))",
    "SMTPDataError: ({}, b'Try again')",
    "SMTPRecipientsRefused: {{'ann@example.com': ({}, b'No')}}",
    'Expected response code "250" but got code "{}", with message',
    "ApiErrorException: (Status {}) (Request req_Zx81KqPwLm3Tya) It did not work",
    "ClientError: An error occurred ({}) when calling the HeadObject operation",
    "RuntimeError: the gateway said {}",
    "RuntimeError: the gateway said {}.",
    "RuntimeError: {}",
    'ApiError: {{"statusCode":{}}}',
    "ApiError: status_code={}",
    "ApiError: <Response [{}]>",
    "ApiError: HTTP/1.1 {}",
    "ApiError: http_{}",
    "ApiError: upstream:{}",
    "ApiError: HTTP {} not found",
]
APART = [
    *((wording, "503", "402") for wording in STATUS_WORDINGS),
    ("ModuleNotFoundError: No module named '{}'", "boto3", "psycopg2"),
    ("ModuleNotFoundError: No module named '{}'", "urllib3", "urllib2"),
    ("ApiError: Twilio {}: refused", "21211", "21610"),
    ("{}: refused", "S3Error", "EC2Error"),
    ("RuntimeError: raised {}", "S3UploadFailedError", "S3DownloadFailedError"),
    ("PDOException: SQLSTATE[{}]: refused", "23000", "40001"),
    ("PDOException: SQLSTATE[{}]: refused", "42S02", "42S22"),
    ("SQLSTATE[23000]: Integrity constraint violation: {} Cannot add a row", "1452", "1451"),
    ("SQLSTATE[HY000] [{}] Connection failed", "2002", "1045"),
    ("OperationalError: ({}, 'Lost connection')", "2013", "2006"),
    ("DatabaseError: {} (HY000): Lost connection", "2013", "2006"),
    ("DatabaseError: 2013 ({}): Lost connection", "23000", "40001"),
    ("Error: ('{}', 'The driver refused')", "23000", "40001"),
    ("DatabaseError: ORA-{}: refused", "00942", "01017"),
    ("WriteError: {} refused", "E11000", "E11001"),
    ("OSError: [Errno {}] failed", "111", "110"),
    ("gaierror: [Errno {}] failed", "-2", "-3"),
    ("OSError: [WinError {}]", "10054", "10061"),
    ("fwrite(): Send of 12 bytes failed with errno={}", "32", "104"),
    ("cURL error {}: see the manual", "28", "6"),
    ("com_error: failed with {}", "0x80070005", "0x80004005"),
    ("SSLError: error:{}:SSL routines", "0A000086", "0A000126"),
    ("CalledProcessError: Command 'convert' returned non-zero exit status {}.", "1", "137"),
    ("RuntimeError: ffmpeg exited with {}", "1", "2"),
    ("ProcessFailedException: Exit Code: {}(Unknown)", "1", "127"),
    ("RuntimeError: killed by signal {}", "9", "11"),
    ("SMTPDataError: (550, b'{} Refused')", "5.1.1", "5.7.1"),
    ("SMTPDataError: (550, b'550-{} Refused')", "5.1.1", "5.7.1"),
    ("LookupError: unknown algorithm {}", "utf8", "sha256"),
    ("LookupError: unknown algorithm {}", "sha1", "sha256"),
    ("LookupError: unknown algorithm {}", "ed25519", "ed448"),
    ("LookupError: unknown encoding {}", "utf8mb3", "utf8mb4"),
    ("UnicodeError: '{}' codec failed", "utf-8", "utf-16"),
    ("UnicodeError: '{}' codec failed", "iso-8859-1", "iso-8859-2"),
    ("ApiError: GET https://api.example.com/{}/users/7 is gone", "v1", "v2"),
    ("ApiError: GET https://api.example.com/{}/users/7 is gone", "1.0", "2.0"),
    ("ApiError: {} is down", "us-east-1", "us-east-2"),
    ("ApiError: {}.example.com is down", "db1", "db2"),
    ("KeyError: '{}'", "address_1", "address_2"),
    ("RuntimeError: needs version {}", "2", "3"),
    ("RuntimeError: needs libvips {}", "8.12.1", "8.15.0"),
    ("RuntimeError: " + "a long story " * 20 + "{}", "about a card", "about a disk"),
]
TOGETHER = [
    ("LookupError: no order {}", "7", "503", "1234567"),
    ("LookupError: Widget {} does not exist", "7", "404", "90210"),
    ("LookupError: user_id={} is unknown", "7", "500"),
    ("LookupError: customerId: {}", "7", "500"),
    ("KeyError: {}", "7", "81234"),
    ("No query results for model [App\\Models\\User] {}", "7", "81234"),
    ("LookupError: no {}", "user42", "user7", "user81234"),
    ("LookupError: no {}", "order-7", "order-81234"),
    ("LookupError: no {}", "INV-2026-001", "INV-2025-417"),
    (
        "LookupError: no {}",
        "3f2b8c1e-9a4d-4e7b-8c21-5d6f7a8b9c0d",
        "ABCDEFAB-CDEF-4BCD-ABCD-ABCDEFABCDEF",
        "01ARZ3NDEKTSV4RRFFQ69G5FAV",
        "9e107d9d372bb6826bd81d3542a419d6",
        "507f1f77bcf86cd799439011",
        "a1b2c3d",
    ),
    ("CardError: Request {}: Your card was declined.", "req_Zx81KqPwLm3Tya", "req_abcDEFghiJKLmn"),
    ("InvalidRequestError: No such customer: '{}'", "cus_NffrFeUfNV2Hib", "cus_9s6XKzkNRiz8i3"),
    ("IntegrityError: (1062, \"Duplicate entry '{}' for key 'PRIMARY'\")", "7", "503", "12-7"),
    ("ValueError: unknown barcode {}", "4006381333931", "4006381333932"),
    ("ValueError: expected 3 columns, got {}", "4", "17"),
    ("ValueError: the query returned {} rows", "2", "500", "1,204"),
    ("ValueError: the amount {} is too low", "0.5", "12.99", "3"),
    ("JSONDecodeError: Expecting value: line 1 column {0} (char {0})", "1", "404"),
    ("Allowed memory size of 134217728 bytes exhausted (tried to allocate {} bytes)", "20", "4096"),
    ("cURL error 28: Operation timed out after {} milliseconds", "500", "30001"),
    ("timed out after {} s", "0.5", "30", "300"),
    ("TimeoutError: gave up after {}", "250ms", "1.5s", "1m30s", "0:00:30.120"),
    ("ValueError: it ended at {}", "2026-03-01T09:15:00Z", "2026-11-30 23:59:59.120+01:00"),
    ("ValueError: it ended on {}", "2026-03-01", "1.3.2026", "1767225600"),
    ("SMTPRecipientsRefused: {{'{}': (550, b'No')}}", "ann@example.com", "b.2+x@mail.example.org"),
    ("OSError: {} refused", "10.0.0.7:6379", "192.168.1.200:500", "2001:db8::1", "::1"),
    ("OSError: [Errno 111] Connect call failed ('10.0.0.7', {})", "6379", "443"),
    ("ConnectionError: Error 111 connecting to cache:{}. Refused.", "6379", "26379"),
    ("ConnectionError: HTTPConnectionPool(host='api', port={})", "80", "500", "8080"),
    ("ConnectionError: <HTTPConnection object at {}>", "0x7f3a2c1d9e50", "0x10a4b2f0"),
    ("HTTPError: 404 Client Error: for url: https://example.com/v1/pets/{}/toys", "7", "503"),
    ("FileNotFoundError: [Errno 2] No such file: '/data/{0}/scan_{0}.pdf'", "7", "81234"),
    ("FileNotFoundError: [Errno 2] No such file: '/tmp/{}'", "tmpab3x_9kq", "tmpzzkqwlmn"),
    ("OSError: {} is gone", "web-7d9f8b6c5-x2k4p", "web-5c8d7f9b44-qwrtz"),
    ("RuntimeError: " + "a long story " * 20 + "about order {}", "7", "81234"),
    ("RuntimeError: refused\n{}", "one trace", "another"),
]


@pytest.mark.parametrize(("wording", "one", "other"), APART)
def test_errors_that_differ_in_a_name_or_a_code_are_separate_causes(wording, one, other):
    assert cause_of(wording.format(one)) != cause_of(wording.format(other))


@pytest.mark.parametrize("case", TOGETHER, ids=lambda case: f"{case[0][:50]} {case[1]}")
def test_errors_that_differ_in_what_varies_by_job_are_one_cause(case):
    wording, *values = case
    causes = {cause_of(wording.format(value)) for value in values}
    assert len(causes) == 1, causes


def test_a_cause_reads_like_its_errors():
    error = "HTTPError: 503 Server Error for url: https://10.0.0.7:8443/v2/orders/402 after 1.5s"
    assert cause_of(error) == "HTTPError: 503 Server Error for url: https://#/v2/orders/# after #"


@pytest.mark.parametrize(
    "piece",
    ["a", "1", "a1", "1.", "1:", "a-", "a@", "@a.", "1s", "1,000", "f:", "in_", "(", "\ud800"],
)
def test_a_huge_repetitive_error_has_a_short_cause(piece):
    """A pattern that backtracks would not finish."""
    assert 0 < len(cause_of(piece * 100_000 + "x@")) <= 160
