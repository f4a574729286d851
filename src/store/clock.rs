//! The time by which things grow old enough to be dropped.
//!
//! A system clock that jumps ahead would make everything look expired. This clock follows it
//! forward only at a bounded speed, so a wrong one must last for long before it costs anything.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::SqlitePool;

use super::Result;
use crate::contract::Time;

/// A day for each hour that the daemon runs, which also makes up for the time that it was off.
const CATCH_UP_FACTOR: u32 = 24;
/// The clock is read every few seconds. A longer gap is a sleep or a jump, and counts as this.
const LONGEST_STEP: Duration = Duration::from_secs(10);
/// What a crash can lose of the clock's progress. It is made up within minutes.
const SAVE_EVERY: Duration = Duration::from_secs(3600);

struct State {
    trusted: Time,
    read_at: Instant,
    saved: Time,
}

pub(crate) struct RetentionClock {
    pool: SqlitePool,
    state: Mutex<State>,
}

fn advance(trusted: Time, system: Time, elapsed: Duration) -> Time {
    let furthest = trusted.plus(elapsed.min(LONGEST_STEP) * CATCH_UP_FACTOR);
    system.clamp(trusted, furthest)
}

impl RetentionClock {
    /// A data directory that has no clock yet starts it at its latest record.
    pub(super) async fn load(pool: SqlitePool) -> Result<Self> {
        let start = "INSERT OR IGNORE INTO clock VALUES (1, min(?1, coalesce(
                         (SELECT recorded FROM audit ORDER BY seq DESC LIMIT 1), ?1)))";
        sqlx::query(start)
            .bind(Time::now().to_string())
            .execute(&pool)
            .await?;
        let stored: String = sqlx::query_scalar("SELECT trusted FROM clock")
            .fetch_one(&pool)
            .await?;
        let trusted = stored.parse().unwrap_or_else(|_| Time::now());
        let state = State {
            trusted,
            read_at: Instant::now(),
            saved: trusted,
        };
        Ok(Self {
            pool,
            state: Mutex::new(state),
        })
    }

    /// Advances the trusted time, which never goes back.
    fn trusted(&self) -> Time {
        let mut state = self.state.lock();
        state.trusted = advance(state.trusted, Time::now(), state.read_at.elapsed());
        state.read_at = Instant::now();
        state.trusted
    }

    /// Never later than the system's time.
    pub(crate) fn now(&self) -> Time {
        self.trusted().min(Time::now())
    }

    /// How far the system clock has been set back.
    pub(super) fn system_lag(&self) -> Duration {
        self.trusted().remaining()
    }

    pub(super) async fn save_if_due(&self) -> Result<()> {
        let due = self.state.lock().saved.plus(SAVE_EVERY);
        if self.trusted() < due {
            return Ok(());
        }
        self.save().await
    }

    pub(super) async fn save(&self) -> Result<()> {
        let trusted = self.trusted();
        sqlx::query("UPDATE clock SET trusted = ?")
            .bind(trusted.to_string())
            .execute(&self.pool)
            .await?;
        self.state.lock().saved = trusted;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Duration = Duration::from_secs(2);
    const DAY: Duration = Duration::from_secs(86_400);

    #[test]
    fn it_follows_a_sound_clock() {
        let start = Time::now();
        assert_eq!(advance(start, start.plus(TICK), TICK), start.plus(TICK));
    }

    #[test]
    fn a_jump_ahead_moves_it_by_minutes_at_most() {
        let start = Time::now();
        let ahead = start.plus(400 * DAY);
        assert_eq!(advance(start, ahead, TICK), start.plus(24 * TICK));
        assert_eq!(
            advance(start, ahead, 400 * DAY),
            start.plus(Duration::from_secs(240))
        );
    }

    #[test]
    fn a_jump_back_leaves_it_where_it_is() {
        let start = Time::now();
        assert_eq!(advance(start, Time::EPOCH, TICK), start);
    }

    #[test]
    fn it_makes_up_a_day_in_an_hour() {
        let start = Time::now();
        let later = start.plus(DAY);
        let reached = (0..1800).fold(start, |trusted, _| advance(trusted, later, TICK));
        assert_eq!(reached, later);
    }
}
