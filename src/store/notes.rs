//! Agents' notes, and searching them.

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, Row as _, SqliteConnection, SqlitePool};
use unicode_normalization::UnicodeNormalization;

use super::{Result, StoreError};
use crate::contract::{Time, ToolContext};

const MAX_TERMS: usize = 100;
/// Characters that are a word each to the index, since no space sets their words apart.
const UNSPACED: &str = concat!(
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}",
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{So}]",
);

/// ?1 is the token, ?2 the username, ?3 what to find, ?4 the limit, ?5 the query as it was given,
/// and ?6 the owner.
const SEARCH_FOR_WORDS: &str = "
    SELECT notes.key, notes.content, updated
    FROM notes_index CROSS JOIN notes ON id = notes_index.rowid
    WHERE notes_index MATCH ?3 AND token = ?1 AND username IN (?2, ?6)
    ORDER BY notes.key = ?5 DESC, bm25(notes_index, 3, 1), updated DESC LIMIT ?4";

/// With the parameters of [`SEARCH_FOR_WORDS`].
const SEARCH_FOR_SUBSTRING: &str = "
    SELECT key, content, updated FROM notes
    WHERE token = ?1 AND username IN (?2, ?6) AND (instr(content, ?3) OR instr(key, ?3))
    ORDER BY updated DESC LIMIT ?4";

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Note {
    pub key: String,
    pub content: String,
    updated: String,
}

impl FromRow<'_, SqliteRow> for Note {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            key: row.try_get("key")?,
            content: row.try_get("content")?,
            updated: row.try_get("updated")?,
        })
    }
}

#[derive(Clone)]
pub(crate) struct Notes {
    pool: SqlitePool,
}

/// The notes of one token and user.
pub(crate) struct UserNotes<'a> {
    pool: &'a SqlitePool,
    token: String,
    /// What new notes are kept under.
    owner: String,
    /// Notes that were written with no user id are under the name alone, and are found too.
    username: &'a str,
}

/// The text as the index takes it: normalized, with spaces around each unspaced character.
fn indexed(text: &str) -> String {
    static SINGLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(UNSPACED).expect("the pattern is valid"));
    SINGLE
        .replace_all(&text.nfkc().collect::<String>(), " $0 ")
        .into_owned()
}

/// Any of the words, each in quotes, so that no text is read as FTS5's own syntax.
fn any_word_of(query: &str) -> String {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(
            r"({UNSPACED}+)|[\p{{L}}\p{{N}}\p{{M}}--{UNSPACED}]+"
        ))
        .expect("the pattern is valid")
    });
    let query: String = query.nfkc().collect();
    let mut terms = Vec::new();
    for found in WORDS.captures_iter(&query).take(MAX_TERMS) {
        let word = &found[0];
        let is_unspaced = found.get(1).is_some();
        let characters: Vec<_> = word.chars().collect();
        if is_unspaced && characters.len() > 1 {
            for pair in characters.windows(2) {
                terms.push(format!("\"{} {}\"", pair[0], pair[1]));
            }
        } else if characters.len() > 2 {
            terms.push(format!("\"{word}\"*"));
        } else {
            terms.push(format!("\"{word}\""));
        }
    }
    terms.truncate(MAX_TERMS);
    terms.join(" OR ")
}

impl Notes {
    pub(super) fn new(pool: SqlitePool) -> Self {
        Self { pool }
    }

    pub(crate) fn of<'a>(&'a self, context: &'a ToolContext) -> UserNotes<'a> {
        // A user's own token has one set of notes, whatever name the user goes by.
        let is_shared = !context.token.is_of_user();
        let username = if is_shared {
            context.username().unwrap_or_default()
        } else {
            ""
        };
        let owner = match &context.user {
            // No header can hold a line break.
            Some(user) if is_shared => format!("\n{}", user.as_str()),
            _ => username.to_owned(),
        };
        UserNotes {
            pool: &self.pool,
            token: context.token.identity(),
            owner,
            username,
        }
    }
}

impl UserNotes<'_> {
    /// `change` gets the note's content and how many notes the token has. It gives the new content, or none to delete.
    pub(crate) async fn change<E: From<StoreError>>(
        &self,
        key: &str,
        change: impl FnOnce(Option<String>, u32) -> Result<Option<String>, E>,
    ) -> Result<(), E> {
        let failed = |error: sqlx::Error| E::from(error.into());
        let mut transaction = self
            .pool
            .begin_with("BEGIN IMMEDIATE")
            .await
            .map_err(failed)?;
        let remove = sqlx::query_as(
            "DELETE FROM notes WHERE id = (
                 SELECT id FROM notes WHERE token = ?1 AND username IN (?2, ?3) AND key = ?4
                 ORDER BY username = ?2 DESC LIMIT 1
             ) RETURNING username, content",
        );
        let found: Option<(String, String)> = remove
            .bind(&self.token)
            .bind(&self.owner)
            .bind(self.username)
            .bind(key)
            .fetch_optional(&mut *transaction)
            .await
            .map_err(failed)?;
        // A note stays with its owner, or those who read it by the name would lose it.
        let (owner, old) = found.unzip();
        let owner = owner.as_ref().unwrap_or(&self.owner);
        let others = sqlx::query_scalar("SELECT count(*) FROM notes WHERE token = ?")
            .bind(&self.token)
            .fetch_one(&mut *transaction)
            .await
            .map_err(failed)?;
        if let Some(content) = change(old, others)? {
            self.insert(&mut transaction, owner, key, &content)
                .await
                .map_err(failed)?;
        }
        transaction.commit().await.map_err(failed)
    }

    /// Adds a note, and its row in the search index.
    async fn insert(
        &self,
        connection: &mut SqliteConnection,
        owner: &str,
        key: &str,
        content: &str,
    ) -> sqlx::Result<()> {
        let add = sqlx::query(
            "INSERT INTO notes (token, username, key, updated, content) VALUES (?, ?, ?, ?, ?)",
        );
        let added = add
            .bind(&self.token)
            .bind(owner)
            .bind(key)
            .bind(Time::now().to_string())
            .bind(content)
            .execute(&mut *connection)
            .await?;
        sqlx::query("INSERT INTO notes_index (rowid, key, content) VALUES (?, ?, ?)")
            .bind(added.last_insert_rowid())
            .bind(indexed(key))
            .bind(indexed(content))
            .execute(connection)
            .await?;
        Ok(())
    }

    /// The best first. A query with no word in it, such as `->`, is looked for as it is.
    pub(crate) async fn search(&self, query: &str, limit: u32) -> Result<Vec<Note>> {
        let words = any_word_of(query);
        let (search, wanted) = if words.is_empty() {
            (SEARCH_FOR_SUBSTRING, query)
        } else {
            (SEARCH_FOR_WORDS, words.as_str())
        };
        Ok(sqlx::query_as(search)
            .bind(&self.token)
            .bind(self.username)
            .bind(wanted)
            .bind(limit)
            .bind(query)
            .bind(&self.owner)
            .fetch_all(self.pool)
            .await?)
    }
}
