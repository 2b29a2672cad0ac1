//! No server outside does a view's work, and every other stays in reach.

use super::{FORBIDDING, WAIT, paused_view};
use crate::fixture::*;

/// `net serve ADDRESS FILE` prints its address, and then answers each connection with the file. `net get ADDRESS` prints
/// the answer. `net test ADDRESS` does as a browser test: it uses a server that is there, and else starts one.
const NET: &str = r#"#!/usr/bin/env python3
import socket, sys, threading

def address(word):
    return (socket.AF_INET, ("127.0.0.1", int(word))) if word.isdigit() else (socket.AF_UNIX, word.replace("@", "\0"))

def listen(word):
    family, place = address(word)
    server = socket.socket(family)
    server.bind(place)
    server.listen()
    return server, str(server.getsockname()[1]) if word.isdigit() else word

def serve(server, path):
    while True:
        with server.accept()[0] as client:
            try:
                client.sendall(open(path, "rb").read())
            except OSError:
                pass

def get(word):
    family, place = address(word)
    client = socket.socket(family)
    return client.makefile().read() if client.connect_ex(place) == 0 else ""

verb, word, *path = sys.argv[1:]
if verb == "serve":
    server, word = listen(word)
    print("at", word, flush=True)
    serve(server, *path)
answer = get(word)
if verb == "test" and not answer:
    server, bound = listen(word)
    assert bound == word
    threading.Thread(target=serve, args=(server, "a.txt"), daemon=True).start()
    answer = get(word)
print(answer, end="")
sys.exit(not answer)
"#;

fn bob_at_work() -> Checkout {
    let c = Checkout::mounted();
    c.put("../bin/net", NET);
    c.put("../rows", "rows\n");
    c.ok(BOB, "chmod +x ../bin/net; sed -i 30cBOB a.txt");
    c
}

/// Returns the server and its address.
fn server(c: &Checkout, script: &str) -> (Job, String) {
    let job = c.start(HUMAN, script);
    let address = job.await_line("at ")["at ".len()..].to_owned();
    (job, address)
}

cases!(a_command_starts_its_own_on_the_same_port {
    a_dev_server: ("", "net serve 0 a.txt", true),
    a_daemon_elsewhere: ("", "root=$PWD; cd /; net serve 0 $root/a.txt", true),
    one_that_has_read_nothing_yet: ("", "net serve 0 a.txt", false),
    in_a_copy: (FORBIDDING, "net serve 0 a.txt", true),
});

fn a_command_starts_its_own_on_the_same_port((wrapper, script, has_served): (&str, &str, bool)) {
    let c = bob_at_work();
    let (_server, port) = server(&c, script);
    if has_served {
        c.ok(HUMAN, format!("net get {port} | grep BOB"));
    }
    let tried = c.run(ALICE, format!("{wrapper} ortak try -- net test {port}"));
    // On a very slow machine an unknown server gets its file, and the run is then thrown out.
    if has_served || tried.code == 0 {
        assert_eq!(tried.exits(0).stdout, text(&[]));
    } else {
        assert_mentions(&tried.exits(125).stderr, &["doesn't count"]);
    }
    let said = c.run(ALICE, format!("{wrapper} ortak try -- net get {port}")).exits(1).stderr;
    assert_mentions(&said, &["reads the checkout"]);
}

cases!(a_unix_socket_is_out_of_reach_too {
    by_path: "../socket",
    abstract_name: "@$PWD",
    in_the_checkout: "build/socket"
});

fn a_unix_socket_is_out_of_reach_too(address: &str) {
    let c = bob_at_work();
    let (_server, address) = server(&c, &format!("mkdir build; net serve {address} a.txt"));
    c.ok(HUMAN, format!("net get {address} | grep BOB"));
    assert_eq!(c.run(ALICE, format!("ortak try -- net get {address}")).exits(1).stdout, "");
}

cases!(a_database_stays_in_reach {
    by_port: ("", "0"),
    by_an_ignored_socket: ("", "build/socket"),
    from_a_copy: (FORBIDDING, "build/socket"),
});

fn a_database_stays_in_reach((wrapper, address): (&str, &str)) {
    let c = bob_at_work();
    let (_server, address) = server(&c, &format!("mkdir build; net serve {address} ../rows"));
    assert_eq!(c.ok(ALICE, format!("{wrapper} ortak try -- net test {address}")), "rows\n");
}

#[test]
fn a_views_server_is_nobody_elses() {
    let c = bob_at_work();
    let (_server, port) = server(&c, "net serve 0 a.txt");
    c.ok(HUMAN, format!("net get {port}"));
    let script = format!("net serve {port} a.txt > ../fixed & net serve 0 a.txt > ../any & {WAIT}");
    let alice = paused_view(&c, "", &script);
    eventually("her servers", || {
        ["../fixed", "../any"].iter().all(|file| c.bytes(file).is_some_and(|it| it.ends_with(b"\n")))
    });
    c.ok(HUMAN, format!("net get {port} | grep BOB"));
    c.ok(BOB, format!("ortak try -- net test {port} | grep BOB"));
    let said = c.run(BOB, "ortak try -- net get $(cut -c4- ../any)").exits(1).stderr;
    assert_mentions(&said, &["in another view"]);
    c.put("../tmp/go", "");
    alice.finish().exits(0);
}
