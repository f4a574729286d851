//! Agents' notes, and searching them.

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::SqlitePool;
use unicode_normalization::UnicodeNormalization;

use super::{Result, StoreError};
use crate::contract::{Time, ToolContext};

const MAX_TERMS: usize = 100;
/// Characters that are a word each to the index, since no space sets their words apart.
const UNSPACED: &str = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{So}]";

#[derive(Debug, Serialize, JsonSchema, sqlx::FromRow)]
pub(crate) struct Note {
    pub key: String,
    pub content: String,
    updated: String,
}

#[derive(Clone)]
pub(crate) struct Notes(pub(super) SqlitePool);

/// The notes of one token and username.
pub(crate) struct Shelf<'a> {
    pool: &'a SqlitePool,
    token: String,
    username: &'a str,
}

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
    let mut terms = Vec::new();
    for word in WORDS
        .captures_iter(&query.nfkc().collect::<String>())
        .take(MAX_TERMS)
    {
        let characters: Vec<_> = word[0].chars().collect();
        match word.get(1) {
            Some(_) if characters.len() > 1 => terms.extend(
                characters
                    .windows(2)
                    .map(|pair| format!("\"{} {}\"", pair[0], pair[1])),
            ),
            _ => terms.push(format!(
                "\"{}\"{}",
                &word[0],
                if characters.len() > 2 { "*" } else { "" }
            )),
        }
    }
    terms.truncate(MAX_TERMS);
    terms.join(" OR ")
}

impl Notes {
    pub(crate) fn of<'a>(&'a self, context: &'a ToolContext) -> Shelf<'a> {
        Shelf {
            pool: &self.0,
            token: context.token.identity(),
            username: context.username().unwrap_or_default(),
        }
    }
}

impl Shelf<'_> {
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
        let remove = sqlx::query_scalar(
            "DELETE FROM notes WHERE token = ? AND username = ? AND key = ? RETURNING content",
        );
        let old = remove
            .bind(&self.token)
            .bind(self.username)
            .bind(key)
            .fetch_optional(&mut *transaction)
            .await
            .map_err(failed)?;
        let others =
            sqlx::query_scalar("SELECT count(*) FROM notes WHERE token = ?").bind(&self.token);
        if let Some(content) = change(
            old,
            others.fetch_one(&mut *transaction).await.map_err(failed)?,
        )? {
            let add = sqlx::query(
                "INSERT INTO notes (token, username, key, updated, content) VALUES (?, ?, ?, ?, ?)",
            );
            let add = add
                .bind(&self.token)
                .bind(self.username)
                .bind(key)
                .bind(Time::now().to_string())
                .bind(&content);
            let id = add
                .execute(&mut *transaction)
                .await
                .map_err(failed)?
                .last_insert_rowid();
            let index =
                sqlx::query("INSERT INTO notes_index (rowid, key, content) VALUES (?, ?, ?)");
            index
                .bind(id)
                .bind(indexed(key))
                .bind(indexed(&content))
                .execute(&mut *transaction)
                .await
                .map_err(failed)?;
        }
        transaction.commit().await.map_err(failed)
    }

    /// The best first. A query with no word in it, such as `->`, is looked for as it is.
    pub(crate) async fn search(&self, query: &str, limit: u32) -> Result<Vec<Note>> {
        let words = any_word_of(query);
        let (search, wanted) = match words.is_empty() {
            true => (
                "SELECT key, content, updated FROM notes WHERE token = ?1 AND username = ?2 AND (instr(content, ?3) OR instr(key, ?3))
                 ORDER BY updated DESC LIMIT ?4",
                query,
            ),
            false => (
                "SELECT notes.key, notes.content, updated FROM notes_index CROSS JOIN notes ON id = notes_index.rowid
                 WHERE notes_index MATCH ?3 AND token = ?1 AND username = ?2
                 ORDER BY notes.key = ?5 DESC, bm25(notes_index, 3, 1), updated DESC LIMIT ?4",
                words.as_str(),
            ),
        };
        Ok(sqlx::query_as(search)
            .bind(&self.token)
            .bind(self.username)
            .bind(wanted)
            .bind(limit)
            .bind(query)
            .fetch_all(self.pool)
            .await?)
    }
}
