"""Calls by mail, to a server on loopback."""

import email
import email.policy
import html
import logging
import os
import socket
import sys

import pytest
from aiosmtpd.controller import Controller

from tests.episodes.alarms import WARM, Alarms
from tests.worker.stage import INSIDE, SQUARE

MAIL = "CEPDB_SECRET_MAIL"


class Mailbox:
    def __init__(self):
        self.mails, self.refusal = [], None

    async def handle_DATA(self, server, session, envelope):
        if not self.refusal:
            self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self.refusal or "250 OK"

    def texts(self, form="plain"):
        return [mail.get_body([form]).get_content().strip().replace("\r\n", "\n") for mail in self.mails]


@pytest.fixture
def mailbox(monkeypatch):
    """The variable `MAIL` holds its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Controller(box := Mailbox(), "127.0.0.1", port, server_hostname="mail.test", ready_timeout=60)
    server.start()
    monkeypatch.setenv(MAIL, f"mailto://127.0.0.1:{port}?smtp=127.0.0.1&from=cepdb@mail.test&to=hush-hush@mail.test")
    yield box
    server.stop()


def test_a_person_is_told_of_a_start_its_reminder_its_end_and_that_they_were_wrong(db, dsn, mailbox):
    alarms = Alarms(db, dsn)
    db.execute(f"""
        SELECT cepdb.configure('timezone', 'Europe/Amsterdam'), cepdb.define_zone('Dock', '{SQUARE}'),
               cepdb.define_action('mail', 'apprise', '{MAIL}',
                                   '{{"unless_acknowledged": true, "repeat": "1 h", "on_retract": "mail"}}')""")
    rule = WARM.replace("(T t)", "INSIDE(T t, ZONE z)", 1)
    alarms.define(too_warm=f"{rule} REPORT START, END RETURN MAX(t.c) AS top SHAPE t TODO mail('Call the driver')")
    warm = alarms.emit("T", 0, INSIDE, c=9.5)
    alarms.settle()
    alarms.skip_waits()
    alarms.read({90: 5})
    alarms.call("withdraw", warm)
    alarms.settle()
    alarms.skip_waits()
    assert [mail["subject"] for mail in mailbox.mails] == [
        "too_warm started in Dock",
        "Reminder 1: too_warm started in Dock",
        "too_warm ended in Dock",
        "Taken back: too_warm ended in Dock",
        *["Taken back: too_warm started in Dock"] * 2,
    ]
    assert mailbox.texts()[2].splitlines() == [
        "k: 1",
        "top: 9.5",
        "Details: Call the driver",
        "Time: 2024-01-01 01:01:30 CET, since 2024-01-01 01:00:00 CET",
        "Position: POINT(0.5 0.5)",
        "Match 2 of the rule too_warm",
    ]


def test_a_users_text_stays_text_where_the_service_takes_markup(scene, mailbox, monkeypatch):
    monkeypatch.setenv(MAIL, f"{os.environ[MAIL]}&format=html")
    scene.define("apprise", MAIL)
    text = r"<b>é</b> :smile: \n"
    scene.db.execute("SELECT cepdb.emit('PING', jsonb_build_object('n', %s::text))", [text + "\r\nTime: never"])
    scene.drain()
    [marked_up] = mailbox.texts("html")
    assert "<b>" not in marked_up
    assert f"n: {text} Time: never" in html.unescape(marked_up).replace("\xa0", " ")


def test_a_value_mentions_no_one_in_a_chat(scene, mailbox):
    scene.define("apprise", MAIL)
    scene.db.execute("SELECT cepdb.emit('PING', jsonb_build_object('n', '@everyone <@&12> ann@mail.test'))")
    scene.drain()
    assert "n: @\u2060everyone <@\u2060&12> ann@mail.test" in mailbox.texts()[0]


def test_a_failure_says_what_to_do_and_never_shows_the_address(scene, mailbox, endpoint, monkeypatch, caplog):
    def error():
        scene.skip_waits()
        scene.drain()
        return scene.calls("last_error")[0]

    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.ERROR, "mail.log")  # The server's own.
    caplog.handler.setLevel(logging.DEBUG)
    scene.define("apprise", MAIL)
    scene.ping()
    mailbox.refusal = "550 no hush-hush here"
    assert error() == f'Apprise could not deliver by E-Mail. To see why, run: apprise -vv -b test "${MAIL}"'
    with monkeypatch.context() as changed:
        endpoint.statuses = [500]
        changed.setenv(MAIL, endpoint.url.replace("http", "json") + "/hush-hush")
        assert error().startswith("Apprise could not deliver by JSON.")
        changed.setenv(MAIL, "no-such-service://hush-hush")
        assert error().startswith(f"{MAIL} holds an address that Apprise cannot use.")
        changed.setitem(sys.modules, "apprise", None)
        assert "Install it, or cepdb with the extra [apprise]" in error()
        changed.delenv(MAIL)
        assert error() == f"the worker's environment has no {MAIL}"
    mailbox.refusal = None
    error()
    assert (scene.calls(), len(mailbox.mails)) == (["done"], 1)
    assert "failed: Apprise could not deliver" in caplog.text
    assert "hush-hush" not in caplog.text
