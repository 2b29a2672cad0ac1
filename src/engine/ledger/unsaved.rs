//! The bookmarks and reads that are written to the journal behind the request path, so that a read costs no
//! transaction. Losing one with the supervisor can cost a needless refusal, and no more.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::index::Index;
use super::memos::BookmarkMemo;
use crate::rules::{Result, SessionId};
use crate::store::journal::{Batch, Bookmark, FileId, SharedJournal};
use crate::system::memo::{Memo, Topic};

#[derive(Default)]
pub struct Unsaved {
    /// It is held while saving, which keeps a bookmark's rows in order. Take it after the paths' locks.
    saving: Mutex<()>,
    /// Take this lock after all the others.
    bookmarks: Mutex<FxHashMap<(FileId, SessionId), UnsavedBookmark>>,
}

#[derive(Clone)]
struct UnsavedBookmark {
    bookmark: Bookmark,
    _memo: Arc<Memo>,
}

impl Unsaved {
    pub fn set(&self, file: FileId, session: SessionId, bookmark: Bookmark) {
        let remembered = BookmarkMemo { file, session, bookmark };
        let _memo = Arc::new(Memo::of(Topic::Bookmark, &remembered));
        self.bookmarks.lock().insert((file, session), UnsavedBookmark { bookmark: remembered.bookmark, _memo });
    }

    pub fn forget(&self, file: FileId, session: SessionId) {
        self.bookmarks.lock().remove(&(file, session));
    }

    pub fn has_read(&self, file: FileId, session: SessionId) -> bool {
        self.bookmarks.lock().get(&(file, session)).is_some_and(|unsaved| unsaved.bookmark.has_read)
    }

    /// Saves the bookmarks, and the index's reads of files with no history. What changes meanwhile stays unsaved.
    pub fn save(&self, journal: &SharedJournal, index: &Mutex<Index>) -> Result<()> {
        let _saving = self.saving.lock();
        let bookmarks = self.bookmarks.lock().clone();
        let early_reads = index.lock().early_reads.clone();
        let mut batch = Batch::default();
        for (&(file, session), unsaved) in &bookmarks {
            let bookmark = unsaved.bookmark.clone();
            batch.add(move |journal| journal.save_bookmark(file, session, &bookmark));
        }
        for (path, reads) in early_reads.clone() {
            batch.add(move |journal| {
                for read in &reads {
                    journal.add_read(&path, read.session, read.is_whole)?;
                }
                Ok(())
            });
        }
        journal.commit(batch)?;
        self.bookmarks.lock().retain(|key, now| bookmarks.get(key).is_none_or(|saved| saved.bookmark != now.bookmark));
        index.lock().early_reads.retain(|path, now| early_reads.get(path).is_none_or(|saved| saved.len() != now.len()));
        Ok(())
    }
}
