//! What a person at a terminal gets: completion, the pager and progress.

use crate::fixture::*;

/// What the shell offers at the end of each line.
fn shells_complete_commands_paths_and_sessions(offers: fn(&str) -> String) {
    let c = Checkout::new();
    let offered = |line: &str| c.ok(HUMAN, offers(line));
    assert_mentions(&offered("ortak unm"), &["unmount"]);
    assert_mentions(&offered("ortak blame src/"), &["c.txt"]);
    assert_omits(&offered("ortak publish al"), &["alice"]);
    c.mount();
    c.ok(ALICE, "echo more >> a.txt");
    assert_mentions(&offered("ortak publish al"), &["alice"]);
    assert_mentions(&offered("ortak tell al"), &["alice", "all"]);
    c.unmount();
    assert_mentions(&offered("ortak log --session al"), &["alice"]);
}
cases!(shells_complete_commands_paths_and_sessions {
    bash: |line| format!(
        r#"source <(ortak completions bash); COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        $(complete -p ortak | grep -o '_clap\w*') ortak "${{COMP_WORDS[-1]}}"; echo "${{COMPREPLY[@]}}""#
    ),
    // Outside the line editor, `_describe` is where the candidates can be seen.
    zsh: |line| {
        let script = format!(
            "autoload compinit; compinit -uD; source <(ortak completions zsh)
            _describe() {{ for list; do [[ $list == -* ]] || print ${{(P)list}}; done }}
            words=({line}); CURRENT=$#words; $_comps[ortak]; true"
        );
        format!("zsh -fc {}", quote(&script))
    },
    fish: |line| format!("fish -Nc 'ortak completions fish | source; complete -C \"{line}\"'"),
});

fn with_a_long_history() -> Checkout {
    let c = Checkout::mounted();
    c.ok(ALICE, "seq 100 >> a.txt");
    c
}

fn long_output_goes_through_the_pager_on_a_terminal_only(command: &str) {
    let c = with_a_long_history();
    let command = format!("PAGER='sed s/^/paged:/' ortak {command}");
    let shown = c.ok(ALICE, on_terminal(&command));
    assert!(shown.lines().count() > 100 && shown.lines().all(|line| line.starts_with("paged:")), "{shown}");
    assert_omits(&c.ok(ALICE, command), &["paged:"]);
}
cases!(long_output_goes_through_the_pager_on_a_terminal_only {
    log: "log -p",
    diff: "diff",
    show: "show a.txt",
    blame: "blame a.txt",
});

#[test]
fn short_output_and_json_are_not_paged() {
    let c = with_a_long_history();
    for command in ["log", "blame a.txt --json"] {
        assert_mentions(&c.ok(ALICE, on_terminal(&format!("PAGER=true ortak {command}"))), &["alice"]);
    }
}

#[test]
fn a_missing_pager_loses_nothing_and_one_that_quits_is_no_failure() {
    let c = with_a_long_history();
    assert_mentions(&c.ok(ALICE, on_terminal("PAGER=no-such-pager ortak diff")), &["+100"]);
    c.ok(ALICE, "seq 100000 > long");
    assert_eq!(c.ok(ALICE, on_terminal("PAGER=true ortak diff")), "");
}

#[test]
fn an_open_pager_keeps_no_other_command_waiting() {
    let c = with_a_long_history();
    c.unmount();
    assert_mentions(&c.ok(ALICE, on_terminal("PAGER='ortak sessions' ortak log -p")), &["alice"]);
}

#[test]
fn long_work_shows_progress_on_a_terminal_only() {
    let c = Checkout::new();
    c.put("../bin/git", "#!/bin/sh\nsleep 0.5; PATH=${PATH#*:} exec git \"$@\"\n");
    c.ok(HUMAN, "chmod +x ../bin/git");
    assert_mentions(&c.outside(on_terminal("ortak mount repo")).exits(0).stdout, &["Mounting", "Mounted"]);
    assert_mentions(&c.ok(HUMAN, on_terminal("ortak sync main")), &["Syncing", "up to date"]);
    assert_omits(&c.run(HUMAN, "ortak sync main").exits(0).said(), &["Syncing"]);
}

/// Types into a shell that was started inside before the mount.
fn a_shell_with_the_helper_steps_on_and_off((shell, init): (&str, &str)) {
    let c = Checkout::new();
    let mut typed = 0;
    let mut enter = |line: &str| {
        typed += 1;
        c.outside(format!("tmux -S tmux send-keys {} Enter", quote(&format!("{line}; touch ../done{typed}")))).exits(0);
        eventually(line, || c.top().join(format!("done{typed}")).exists());
    };
    c.outside(format!(r#"tmux -S tmux new-session -d -c "$root" {}"#, quote(shell))).exits(0);
    enter(init);
    c.mount();
    enter("echo one >> a.txt");
    enter("ortak unmount --no-publish && ortak mount > ../said && echo two >> a.txt");
    assert_eq!(c.authors("a.txt"), ["human", "human"]);
    assert_omits(&c.read("../said"), &["Not on the mount"]);
    enter("ortak nonsense || touch ../failed");
    assert!(c.top().join("failed").exists());
    c.outside(r#"ortak unmount --no-publish "$root""#).exits(0);
    enter("true");
    // It serves until the last process has left.
    c.await_daemon_exit();
    c.outside("tmux -S tmux kill-server").exits(0);
}
cases!(a_shell_with_the_helper_steps_on_and_off {
    bash: ("bash --norc", r#"eval "$(ortak shell-init bash)""#),
    zsh: ("zsh -f", r#"eval "$(ortak shell-init zsh)""#),
    fish: ("fish -N", "ortak shell-init fish | source"),
});

#[test]
fn the_helper_leaves_bash_its_trap_its_last_word_and_its_last_folder() {
    let c = Checkout::new();
    let script = r#"trace() { traced=yes; }; trap 'trace "$_"' DEBUG; eval "$(ortak shell-init bash)"; cd src; ortak mount > /dev/null
        traced=no; true word; echo "$_ $traced ${OLDPWD##*/}""#;
    assert_eq!(c.ok(HUMAN, script), "word yes repo\n");
}

#[test]
fn mount_names_a_server_that_only_has_a_file_open_beneath() {
    let c = Checkout::new();
    let writer = c.paused(HUMAN, "exec 3>> a.txt; cd /; pause");
    let reader = c.paused(HUMAN, "exec 3< a.txt; cd /; pause");
    let said = c.mount();
    assert_mentions(&said, &[&format!("({})", writer.pid())]);
    assert_omits(&said, &[&format!("({})", reader.pid())]);
}

#[test]
fn the_help_begins_with_the_everyday_commands_and_has_them_all() {
    let c = Checkout::empty();
    let help = c.outside("ortak --help").exits(0).stdout;
    assert_mentions(&help, &["Every day:\n  mount ", "\n  hook ", "--version", "Exit status"]);
    assert_omits(&help, &["view-host"]);
}

#[test]
fn the_readmes_refusal_goes_as_shown() {
    let c = Checkout::new();
    c.commit("server.conf", "host = localhost\nname = shop\nport = 80\n");
    c.mount();
    let example = include_str!("../../README.md").split("```console\n").nth(1).unwrap().split("```").next().unwrap();
    let (mut expected, mut said) = (Vec::new(), String::new());
    for line in example.lines() {
        match line.split_once("$ ").filter(|(who, _)| [ALICE, BOB].contains(who)) {
            Some((who, command)) => said += &c.run(who, command).said(),
            None => expected.push(line),
        }
    }
    // A time differs, and so does a script's name for itself.
    let fixed = |line: &str| line.rsplit([',', ':']).next().unwrap().to_owned();
    assert_eq!(Vec::from_iter(said.lines().map(fixed)), Vec::from_iter(expected.into_iter().map(fixed)));
    assert_eq!(c.owners("server.conf"), ["1 alice", "3 bob"]);
}
