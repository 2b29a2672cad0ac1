//! Rewrites the journal without a file's past content. All but [`Journal::compact`] belongs in one transaction.

use aho_corasick::{AhoCorasick, MatchKind};
use bstr::ByteSlice;
use rusqlite::params;
use rustc_hash::FxHashSet;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::columns::{Packed, unpack};
use super::{FileId, Journal};
use crate::rules::weave::{Censor, FORGOTTEN};
use crate::rules::{Error, RepoPath, Result};

/// A shorter line is no secret, and would be found all over.
const SHORTEST_QUOTE: usize = 8;

/// These tables and columns hold the lines of files.
const HISTORIES: [(&str, &str); 3] = [("baselines", "snapshot"), ("landings", "diff"), ("alignments", "alignment")];

/// These tables and columns hold texts that may quote a line.
const PROSE: [(&str, &[&str]); 9] = [
    ("landings", &["command", "note", "intent"]),
    ("refusals", &["command", "report"]),
    ("rulings", &["prompt", "reason"]),
    ("errors", &["text", "command", "reason"]),
    ("error_steps", &["reason"]),
    ("messages", &["text"]),
    ("notes", &["text"]),
    ("comments", &["text"]),
    ("sessions", &["intent"]),
];

/// Prompts and command lines are in these places. Each is a table, a column, and a condition on its rows.
const PRIVATE: [(&str, &str, &str); 4] = [
    ("landings", "command", "TRUE"),
    ("refusals", "command", "TRUE"),
    ("landings", "intent", "intent_is_prompt"),
    ("sessions", "intent", "intent_is_prompt"),
];

fn search_for<P: AsRef<[u8]>>(patterns: impl IntoIterator<Item = P>) -> Result<AhoCorasick> {
    let search = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns);
    search.map_err(|error| Error::new(format!("there is too much to forget at once: {error}")))
}

impl Journal {
    /// Every file that has ever been at this path.
    pub fn files_ever_at(&self, path: &RepoPath) -> Result<Vec<FileId>> {
        let sql =
            "SELECT id FROM files WHERE path = ?1 OR head_path = ?1 UNION SELECT file FROM landings WHERE path = ?1";
        self.rows(sql, [path], |row| row.get(0))
    }

    pub fn temporary_files(&self) -> Result<Vec<FileId>> {
        self.rows("SELECT id FROM files WHERE temporary", [], |row| row.get(0))
    }

    pub fn censor_history(&self, file: FileId, censor: &mut Censor) -> Result<()> {
        self.rewrite_packed(HISTORIES[0], file, |mut snapshot| {
            censor.snapshot(&mut snapshot);
            Ok(snapshot)
        })?;
        self.rewrite_packed(HISTORIES[1], file, |mut patch| {
            self.fill_in(file, &mut patch)?;
            censor.patch(&mut patch);
            Ok(self.shorten(file, &patch)?.unwrap_or(patch))
        })?;
        self.rewrite_packed(HISTORIES[2], file, |mut alignment| {
            censor.alignment(&mut alignment);
            Ok(alignment)
        })?;
        self.censor_long_lines(file, censor)?;
        self.drop_checkpoint(file)
    }

    fn rewrite_packed<T: Serialize + DeserializeOwned>(
        &self,
        (table, column): (&str, &str),
        file: FileId,
        mut change: impl FnMut(T) -> Result<T>,
    ) -> Result<()> {
        let ids: Vec<i64> =
            self.rows(&format!("SELECT rowid FROM {table} WHERE file = ?"), [file], |row| row.get(0))?;
        for id in ids {
            let read = format!("SELECT {column} FROM {table} WHERE rowid = ?");
            let Some(value) = self.row(&read, [id], |row| unpack::<T>(row, 0))? else { continue };
            self.run(&format!("UPDATE {table} SET {column} = ? WHERE rowid = ?"), params![Packed(change(value)?), id])?;
        }
        Ok(())
    }

    /// Drops what may quote the file in pieces: reports and the arbiter's prompts about it.
    /// Returns the tokens of the content that was refused there.
    pub fn censor_mentions(&self, file: FileId, path: &RepoPath) -> Result<Vec<String>> {
        let sql = "SELECT content FROM refusals WHERE file = ? AND content NOT NULL";
        let tokens = self.rows(sql, [file], |row| row.get(0))?;
        self.run("UPDATE refusals SET content = NULL WHERE file = ?", [file])?;
        for (table, column) in [("refusals", "report"), ("rulings", "prompt")] {
            let sql =
                format!("UPDATE {table} SET {column} = ?1 WHERE file = ?2 OR (file IS NULL AND instr({column}, ?3))");
            self.run(&sql, params![FORGOTTEN, file, path.to_string()])?;
        }
        Ok(tokens)
    }

    /// The prompts and command lines under which these files were changed or refused, and those that `is_suspect`
    /// picks.
    pub fn private_texts(&self, files: &[FileId], is_suspect: impl Fn(&str) -> bool) -> Result<FxHashSet<String>> {
        let files = FxHashSet::from_iter(files);
        let mut texts = FxHashSet::default();
        for (table, column, condition) in PRIVATE {
            let file = if table == "sessions" { "NULL" } else { "file" };
            let sql =
                format!("SELECT DISTINCT {column}, {file} FROM {table} WHERE {condition} AND {column} NOT IN ('', ?)");
            self.rows(&sql, [FORGOTTEN], |row| {
                let text: String = row.get(0)?;
                if row.get::<_, Option<FileId>>(1)?.is_some_and(|file| files.contains(&file)) || is_suspect(&text) {
                    texts.insert(text);
                }
                Ok(())
            })?;
        }
        Ok(texts)
    }

    /// Drops these prompts and command lines. An earlier release also quoted prompts in reports, messages and rulings.
    pub fn censor_private(&self, texts: &FxHashSet<String>) -> Result<()> {
        let list = serde_json::to_string(texts).map_err(std::io::Error::from)?;
        let listed = "(SELECT value FROM json_each(?2))";
        let sql = format!(
            "SELECT intent FROM landings WHERE intent_is_prompt AND intent IN {listed} AND intent != ?1
             UNION SELECT intent FROM sessions WHERE intent_is_prompt AND intent IN {listed}"
        );
        let prompts: Vec<String> = self.rows(&sql, params![FORGOTTEN, list], |row| row.get(0))?;
        for (table, column, condition) in PRIVATE {
            let sql = format!("UPDATE {table} SET {column} = ?1 WHERE {condition} AND {column} IN {listed}");
            self.run(&sql, params![FORGOTTEN, list])?;
        }
        for prompt in prompts.iter().filter(|prompt| prompt.len() >= SHORTEST_QUOTE) {
            self.run("DELETE FROM rulings WHERE instr(matter, CAST(? AS BLOB))", [prompt])?;
        }
        self.censor_quotes(&prompts.into_iter().map(String::into_bytes).collect())
    }

    /// Takes these lines out of every text that quotes one whole.
    pub fn censor_quotes(&self, lines: &FxHashSet<Vec<u8>>) -> Result<()> {
        let quotes = lines.iter().filter_map(|line| line.trim_ascii().to_str().ok());
        let search = search_for(quotes.filter(|quote| quote.len() >= SHORTEST_QUOTE))?;
        let blanks = vec![FORGOTTEN; search.patterns_len()];
        for (table, columns) in PROSE {
            for column in columns {
                let mut censored = Vec::<(i64, String)>::new();
                self.rows(&format!("SELECT rowid, {column} FROM {table} WHERE {column} NOT NULL"), [], |row| {
                    let text: String = row.get(1)?;
                    if search.is_match(&text) {
                        censored.push((row.get(0)?, search.replace_all(&text, &blanks)));
                    }
                    Ok(())
                })?;
                for (id, text) in censored {
                    self.run(&format!("UPDATE {table} SET {column} = ? WHERE rowid = ?"), params![text, id])?;
                }
            }
        }
        Ok(())
    }

    /// Drops those of these blobs that no history refers to.
    pub fn drop_blobs(&self, tokens: &[String]) -> Result<()> {
        if tokens.is_empty() {
            return Ok(());
        }
        let search = search_for(tokens)?;
        let mut used = FxHashSet::default();
        for (table, column) in HISTORIES {
            self.rows(&format!("SELECT {column} FROM {table}"), [], |row| {
                used.extend(search.find_iter(row.get_ref(0)?.as_blob()?).map(|found| &tokens[found.pattern()]));
                Ok(())
            })?;
        }
        for token in tokens {
            if !used.contains(token) {
                self.run("DELETE FROM blobs WHERE token = ?", [token])?;
            }
        }
        Ok(())
    }

    /// Leaves no deleted byte in the database's free pages, or in its log.
    pub fn compact(&self) -> Result<()> {
        self.db.execute_batch("VACUUM")?;
        if !self.empty_log(true)? {
            return Err(Error::new("another program is reading the journal, so its log couldn't be emptied")
                .hint("Close that program, then run this again."));
        }
        Ok(())
    }
}
