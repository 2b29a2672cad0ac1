//! A contested file that is saved in several writes: good saves pass, and stale ones fail aloud.

use crate::fixture::*;

const LINES: usize = 30_000;

/// bob holds a line near the end of `big.txt`. `../good` keeps it, and `../stale` doesn't.
fn contested() -> Checkout {
    let c = Checkout::new();
    c.commit("big.txt", rows(LINES, &[]));
    c.put("../good", rows(LINES, &[(5, "ALICE"), (LINES - 9, "BOB")]));
    c.put("../stale", rows(LINES, &[(5, "ALICE")]));
    c.mount_with("");
    c.ok(BOB, format!("sed -i '{}c BOB' big.txt", LINES - 9));
    c.ok(ALICE, "grep -c . big.txt");
    c
}

cases!(a_streamed_save_is_judged_as_a_whole {
    tee_after_a_short_read: "{ head -c 1000 $new; sleep 0.3; tail -c +1001 $new; } | tee big.txt > /dev/null",
    tee_with_a_short_last_read: "{ head -n -10 $new; sleep 0.3; tail -n 10 $new; } | tee big.txt > /dev/null",
    dd_with_an_odd_block: "dd if=$new of=big.txt bs=50000",
    cp: "cp $new big.txt",
    sort_through_stdio: "sort -m -o big.txt $new",
    python_copy: "python3 -c 'import shutil, sys; shutil.copyfile(sys.argv[1], \"big.txt\")' $new",
    python_that_starts_a_child_half_way: &python(
        "
        with A.with_name('big.txt').open('wb', 0) as out:
            new = Path(os.environ['new']).read_bytes()
            out.write(new[:8192]); os.system('true'); out.write(new[8192:])"
    ),
});

fn a_streamed_save_is_judged_as_a_whole(save: &str) {
    let c = contested();
    c.refused_on("big.txt", ALICE, format!("export new=../stale; {save}"));
    c.ok(ALICE, format!("export new=../good; {save}"));
    assert_eq!(c.owners("big.txt"), ["5 alice".to_owned(), format!("{} bob", LINES - 9)]);
}

cases!(a_sound_rewrite_lands_in_large_pieces_of_any_size { uneven: 4092, odd: 2049, python_text: 123_100 });

fn a_sound_rewrite_lands_in_large_pieces_of_any_size(piece: usize) {
    let c = contested();
    let save = |name| {
        python(&format!(
            "
            new, file = Path('../{name}').read_bytes(), os.open('big.txt', os.O_WRONLY | os.O_TRUNC)
            for start in range(0, len(new), {piece}):
                os.write(file, new[start : start + {piece}])"
        ))
    };
    c.refused_on("big.txt", ALICE, save("stale"));
    c.ok(ALICE, save("good"));
    assert_eq!(c.owners("big.txt"), ["5 alice".to_owned(), format!("{} bob", LINES - 9)]);
}

/// As Rust's `fs::write` does it.
#[test]
fn a_stale_copy_in_one_large_write_is_refused_before_the_close() {
    let c = contested();
    let code = r#"local $/; $new = <STDIN>; open(F, ">", "big.txt") or die; syswrite(F, $new) or die"#;
    c.refused_on("big.txt", ALICE, format!("perl -e {} < ../stale", quote(code)));
}
