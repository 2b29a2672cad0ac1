//! Search, and the ways to name a file.

use super::browser::{Browser, ENTER, Ui};
use crate::fixture::*;

#[test]
fn search_goes_by_the_text_that_people_see_without_case() {
    let c = Checkout::mounted();
    c.ok(ALICE, "ortak intent 'Ödeme'; echo x >> a.txt");
    c.ok(BOB, "echo TotalPrice >> b.txt");
    let page = Browser::on(&c, "");
    for (text, found) in [("ödeme", &["alice"][..]), ("totalprice", &["bob"]), ("!", &[]), ("%25", &[])] {
        page.open(&format!("timeline?text={text}"));
        assert_eq!(page.texts(".event .headline .who > :last-child"), found, "{text}");
    }
}

#[test]
fn any_file_is_found_however_its_path_is_typed() {
    let c = Checkout::new();
    c.commit("README.md", "Hello\n");
    c.mount();
    c.ok(ALICE, "echo more >> src/c.txt; mv b.txt new.txt");
    let page = Browser::on(&c, "");
    for (typed, path) in [
        ("readme", "README.md"),
        ("./src/c.txt", "src/c.txt"),
        ("src/c.txt ", "src/c.txt"),
        ("b.txt", "new.txt"),
        ("src/c.txt:35", "src/c.txt"),
    ] {
        page.open("file");
        page.press(&format!("/{typed}{ENTER}"));
        page.shows(".title h1", &[path]);
    }
    page.shows(".asked", &["row 35"]);
}

#[test]
fn a_folder_filter_means_that_whole_folder() {
    let c = Checkout::mounted();
    c.ok(ALICE, "mkdir -p src/deep src2 lib/src; for it in src/deep src2 lib/src; do echo $it > $it/f; done; mv src/c.txt out.txt");
    let page = Browser::on(&c, "");
    for folder in ["src", "src/", "./src"] {
        page.open(&format!("timeline?path={folder}"));
        assert_eq!(page.texts(".event .toggle"), ["moved a file to out.txt from src/c.txt", "created src/deep/f"]);
    }
}

#[test]
fn search_folds_as_unicode_does_and_finds_a_rows_own_words_and_subjects() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo 'Straße café' >> a.txt");
    c.ok(BOB, "rm b.txt; ortak publish -m 'Retire the spare'");
    let ui = Ui::start(&c);
    for (text, event) in [
        ("STRASSE", "landing-1"),
        ("cafe%CC%81+", "landing-1"),
        ("bob+deleted+b.txt", "landing-2"),
        ("retire+the", "publish-1"),
    ] {
        let page = ui.get(&format!("timeline?text={text}")).1;
        assert_eq!(page.matches("id=\"toggle-").count(), 1, "{text}");
        assert_mentions(&page, &[&format!("id=\"toggle-{event}\"")]);
    }
}
