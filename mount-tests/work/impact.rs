//! `ortak impact`.

use crate::fixture::*;

#[test]
fn it_names_the_uses_and_who_is_working_there() {
    let c = Checkout::new();
    c.put("lib.py", "def load_user(id):\n    return id\n");
    c.put("other.py", "load_users()\nreload_user()\n");
    c.commit("app.py", "from lib import load_user\n\nload_user(1)\n");
    c.mount();
    c.ok(BOB, "echo 'print(2)' >> app.py && mkdir build && cp app.py build");
    c.ok(ALICE, "sed -i s/load_user/fetch_user/ lib.py");
    let expected = serde_json::json!([{
        "name": "load_user", "path": "lib.py", "change": "removed",
        "uses": [{ "path": "app.py", "lines": [1, 3], "agents": ["bob"] }],
    }]);
    assert_eq!(c.json(HUMAN, "impact alice"), expected);
    assert_eq!(c.json(BOB, "impact"), serde_json::json!([]));
    assert_mentions(&c.run(ALICE, "ortak publish").exits(0).said(), &["load_user", "bob"]);
}
