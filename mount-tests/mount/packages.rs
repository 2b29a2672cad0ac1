//! pnpm and uv link files out of a store, which no link reaches from the mount.

use crate::fixture::*;

const SHOW: &str = "sh -c 'echo $pnpm_config_store_dir $npm_config_store_dir $UV_LINK_MODE'";

fn pnpm_keeps_the_store_that_it_installed_from(record: &str) {
    let c = Checkout::new();
    c.put("uv.lock", "");
    c.commit("pnpm-lock.yaml", "");
    c.put("node_modules/.modules.yaml", record);
    let advice = ["pnpm config set --global store-dir /far/store", "UV_LINK_MODE=copy"];
    assert_mentions(&c.ok(HUMAN, "ortak mount"), &advice);
    assert_mentions(&c.run(HUMAN, "ortak doctor").stdout, &advice);
    let given = c.ok(HUMAN, format!("ortak run alice -- {SHOW}; eval \"$(ortak env bob)\"; {SHOW}"));
    assert_eq!(given, "/far/store copy\n".repeat(2));
    c.ok(HUMAN, "echo store-dir=/own > ~/.npmrc");
    assert_eq!(c.ok(HUMAN, format!("UV_LINK_MODE=symlink ortak run alice -- {SHOW}")), "symlink\n");
}

cases!(pnpm_keeps_the_store_that_it_installed_from {
    in_yaml: "layoutVersion: 5\nstoreDir: /far/store/v10\n",
    in_json: "{\n  \"storeDir\": \"/far/store/v11\",\n  \"virtualStoreDir\": \".pnpm\"\n}\n",
});

/// npm warns of the variable that pnpm read before version 11.
#[test]
fn only_pnpm_gets_the_old_variable() {
    let c = Checkout::new();
    c.commit("pnpm-lock.yaml", "");
    c.put("node_modules/.modules.yaml", "storeDir: /far/store/v10\n");
    c.put("../my tools/pnpm", "#!/bin/sh\necho \"$1 in $npm_config_store_dir\"\n");
    c.mount();
    let tools = "chmod +x '../my tools/pnpm'; PATH=\"$PWD/../my tools:$PATH\"";
    let both = "sh -c 'pnpm add; env | grep -c ^npm_config_store_dir; true'";
    assert_eq!(c.ok(HUMAN, format!("{tools}; ortak run alice -- {both}")), "add in /far/store\n0\n");
}
