//! A server writes for whoever is using it, and never as its starter on another's behalf.

use crate::fixture::*;

/// It runs each line that a client sends, and ends at an empty one. It leaves its starter, as Gradle's daemon does.
const SERVER: &str = r#"
import os, socket, subprocess, sys
if sys.argv[1] == "unix":
    server = socket.socket(socket.AF_UNIX)
    server.bind("../socket")
else:
    server = socket.create_server(("127.0.0.1", 0))
server.listen()
server.settimeout(60)
open("../address", "w").write(repr(server.getsockname()))
if os.fork():
    sys.exit()
os.setsid()
while True:
    client, _ = server.accept()
    how, _, path = client.makefile().readline().strip().partition(" ")
    if how == "late":
        client.close()
    if how == "child":
        subprocess.run(["sh", "-c", f"echo made > {path}"])
    elif how:
        with open(path, "w") as file:
            file.write("made\n")
    client.close()
    if not how:
        break
"#;

const CLIENT: &str = r#"
import socket, sys
address = eval(open("../address").read())
client = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
client.connect(address)
client.sendall(" ".join(sys.argv[1:]).encode() + b"\n")
client.recv(1)
"#;

fn a_server_writes_for_its_client((starter, family): (&str, &str)) {
    let c = Checkout::new();
    c.put("server.py", SERVER);
    c.commit("client.py", CLIENT);
    c.mount();
    c.ok(starter, format!("python3 server.py {family} < /dev/null &> /dev/null"));
    c.ok(ALICE, "python3 client.py own alices; python3 client.py child childs");
    c.ok(starter, "python3 client.py own starters");
    c.ok(ALICE, "python3 client.py late nobodys; python3 client.py");
    let starter = if starter == HUMAN { "human" } else { starter };
    let nobody = if starter == "human" { "human" } else { "unknown" };
    let authors = ["alices", "childs", "starters", "nobodys"].map(|path| c.authors(path).concat());
    assert_eq!(authors, [ALICE, ALICE, starter, nobody]);
}

cases!(a_server_writes_for_its_client {
    over_tcp: (BOB, "tcp"),
    over_a_unix_socket: (BOB, "unix"),
    started_by_the_person: (HUMAN, "tcp"),
});

#[test]
fn a_job_that_serves_nobody_stays_its_starters() {
    let c = Checkout::mounted();
    c.ok(BOB, "setsid -w sh -c 'echo made > new.txt'");
    assert_eq!(c.authors("new.txt"), [BOB]);
}
