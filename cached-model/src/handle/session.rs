//! The state of one transaction: what it invalidates, what it owes, and whether it is still there.

use std::mem::take;
use std::sync::Arc;

use futures_util::future::join;
use sea_orm::{DatabaseTransaction, DbBackend, DbErr, Statement, Value};

use super::schemas::Snapshot;
use super::shared::{Shared, close};
use crate::entity::TableName;
use crate::sql::{Analysis, Plan, Savepoint, Write, changes_session_by_call, may_call_set_config};
use crate::write::{Connection, Invalidated, Method, Pending, Request, Response, Scope, Touching, Work, failure};

pub(super) struct Session {
    pub shared: Arc<Shared>,
    pub scope: Scope,
    /// Tags outlive a rollback to a savepoint, which costs a miss at most.
    pub invalidated: Invalidated,
    pub state: State,
    /// With their names, unless SeaORM set them.
    savepoints: Vec<(Option<String>, State)>,
    pub touching: Touching,
    /// Set while we work, so that it stays set if the caller's future is dropped.
    pub is_in_doubt: bool,
    /// Whether a statement failed, which may have ended the transaction.
    pub may_have_ended: bool,
    pub has_changed_schema: bool,
}

/// What a rollback to a savepoint restores.
#[derive(Clone)]
pub(super) struct State {
    pub snapshot: Arc<Snapshot>,
    pub is_snapshot_stale: bool,
    pub pending: Pending,
    /// How many moves of stored counts there were when the savepoint was set.
    count_moves: usize,
    /// The error that left a write without its touches and counters. The transaction can no longer commit.
    half_done: Option<DbErr>,
}

/// Something that the handle does in a transaction.
pub(super) enum Task {
    Statement(Arc<Analysis>, Request),
    Touch(TableName, Vec<Value>),
    Recount(TableName),
}

impl Task {
    pub fn is_batch(&self) -> bool {
        matches!(self, Self::Statement(analysis, _) if matches!(analysis.plan, Plan::Batch(..)))
    }
}

impl Session {
    pub fn new(shared: &Arc<Shared>, snapshot: Arc<Snapshot>, scope: Scope) -> Self {
        Self {
            shared: Arc::clone(shared),
            scope,
            invalidated: Invalidated::new(shared.cache.settings().row_limit),
            state: State {
                snapshot,
                is_snapshot_stale: false,
                pending: Pending::default(),
                count_moves: 0,
                half_done: None,
            },
            savepoints: Vec::new(),
            touching: Touching::current(),
            is_in_doubt: false,
            may_have_ended: false,
            has_changed_schema: false,
        }
    }

    pub fn work<'a>(&'a mut self, db: Connection<'a>) -> Work<'a> {
        let State { snapshot, pending, .. } = &mut self.state;
        Work::new(db, snapshot.schema(), self.scope, self.touching, &mut self.invalidated, pending)
    }

    /// Deals with a statement that was cancelled or failed.
    pub async fn recover(&mut self, db: Connection<'_>) {
        if take(&mut self.is_in_doubt) {
            let reach = self.state.snapshot.schema().reach_of_anything();
            self.work(db).record_unknown(&reach);
        }
        if self.may_have_ended && matches!(self.scope, Scope::Own | Scope::Callers) && self.has_ended(db).await {
            self.loosen();
        }
        self.may_have_ended = false;
    }

    /// Some errors roll a whole transaction back, and the driver goes on as if it were still open.
    async fn has_ended(&self, db: Connection<'_>) -> bool {
        match self.shared.backend {
            DbBackend::Postgres => false,
            DbBackend::MySql => db.command("SAVEPOINT cached_model; RELEASE SAVEPOINT cached_model").await.is_err(),
            _ => db.command("BEGIN; ROLLBACK").await.is_ok(),
        }
    }

    /// From now on the transaction is not the one that SeaORM began. What it owed is paid, or was rolled back.
    pub fn loosen(&mut self) {
        self.scope = Scope::Loose;
        for state in self.savepoints.iter_mut().map(|(_, state)| state).chain([&mut self.state]) {
            (state.pending, state.half_done) = Default::default();
        }
    }

    pub fn is_stale(&self) -> bool {
        self.state.is_snapshot_stale || self.shared.schemas.is_outdated(&self.state.snapshot)
    }

    /// Reads the schema through this transaction, as the pool may have no other connection.
    pub async fn reload(&mut self, db: Connection<'_>) -> Result<(), DbErr> {
        let snapshot = self.shared.schemas.read(db, &self.state.snapshot).await?;
        if !Arc::ptr_eq(&snapshot.analyzer, &self.state.snapshot.analyzer) {
            self.pay(db, false).await?;
            self.state.pending = Pending::default();
        }
        (self.state.snapshot, self.state.is_snapshot_stale) = (snapshot, false);
        Ok(())
    }

    /// Makes the snapshot current, and has it hold the tables called `names` if the database does.
    pub async fn refresh(&mut self, db: Connection<'_>, names: impl Fn(&Snapshot) -> Vec<String>) -> Result<(), DbErr> {
        let is_lacking = self.shared.schemas.may_find(&self.state.snapshot, &names(&self.state.snapshot));
        if is_lacking || self.is_stale() {
            let before = names(&self.state.snapshot);
            Box::pin(self.reload(db)).await?;
            let after = names(&self.state.snapshot);
            self.shared.schemas.note_absent(&after);
            if before != after && !self.has_changed_schema {
                self.shared.schemas.outdate();
            }
        }
        Ok(())
    }

    pub async fn analyze(&mut self, db: Connection<'_>, sql: &str) -> Result<Arc<Analysis>, DbErr> {
        let analysis = self.state.snapshot.analyzer.analyze(sql);
        if !analysis.depends_on_schema() || (analysis.missing.is_empty() && !self.is_stale()) {
            return Ok(analysis);
        }
        self.refresh(db, |snapshot| snapshot.analyzer.analyze(sql).missing.clone()).await?;
        Ok(self.state.snapshot.analyzer.analyze(sql))
    }

    /// Brings the counters up to date if `sql` may see them.
    pub async fn prepare_for(&mut self, db: Connection<'_>, sql: &str) -> Result<(), DbErr> {
        let is_needed = self.state.pending.concerns(self.state.snapshot.schema(), sql);
        if is_needed { Box::pin(self.pay(db, true)).await } else { Ok(()) }
    }

    pub async fn pay(&mut self, db: Connection<'_>, counters_only: bool) -> Result<(), DbErr> {
        if self.state.pending.is_empty() {
            return Ok(());
        }
        self.is_in_doubt = true;
        let mut work = self.work(db);
        let paid = if counters_only { work.pay_counters().await } else { work.pay().await };
        self.conclude(paid, true, false)
    }

    /// Notes how a piece of work ended.
    pub fn conclude<T>(&mut self, result: Result<T, DbErr>, is_underway: bool, is_callers: bool) -> Result<T, DbErr> {
        self.is_in_doubt = false;
        if let Err(error) = &result {
            self.may_have_ended = true;
            // An aborted transaction is rolled back whole, or to a savepoint that restores this state.
            if is_underway && self.scope != Scope::Loose && !failure::is_aborted(error) {
                self.state.half_done = Some(error.clone());
            }
            if !is_callers && !failure::is_conflict(error) && !failure::is_aborted(error) {
                self.shared.schemas.outdate();
            }
        }
        result
    }

    pub async fn perform(&mut self, db: Connection<'_>, task: &Task) -> Result<Response, DbErr> {
        let (analysis, request) = match task {
            Task::Statement(analysis, request) => (analysis, request),
            Task::Touch(table, key) => return self.guarded(db, Job::Touch(table, key)).await,
            Task::Recount(table) => return self.guarded(db, Job::Recount(table)).await,
        };
        let Plan::Batch(statements, _) = &analysis.plan else { return self.statement(db, analysis, request).await };
        if request.method != Method::Unprepared || !matches!(self.scope, Scope::Own | Scope::Callers) {
            return self.statement(db, analysis, request).await;
        }
        let (mut last_insert_id, mut rows_affected) = (None, 0);
        for sql in statements {
            let request = Request { statement: Statement::from_string(self.shared.backend, sql), ..*request };
            let analysis = self.analyze(db, sql).await?;
            let done = self.statement(db, &analysis, &request).await?.into_done();
            last_insert_id = (self.shared.backend == DbBackend::MySql).then(|| done.last_insert_id());
            rows_affected += done.rows_affected();
        }
        let standing = db.standing_insert_id(self.shared.backend).await?;
        Ok(Response::done(last_insert_id.unwrap_or(standing), rows_affected))
    }

    async fn statement(
        &mut self,
        db: Connection<'_>,
        analysis: &Analysis,
        request: &Request,
    ) -> Result<Response, DbErr> {
        if changes_session_by_call(&request.statement) {
            self.shared.stop_caching();
        }
        if may_call_set_config(&request.statement.sql) {
            // Afterwards, the names of the parents may mean other tables.
            self.pay(db, false).await?;
        } else if !matches!(analysis.plan, Plan::Savepoint(_) | Plan::Script(..)) {
            self.prepare_for(db, &request.statement.sql).await?;
        }
        let response = match &analysis.plan {
            Plan::Read(_) | Plan::Unwatched => db.send(request.clone()).await,
            Plan::Write(write) => self.guarded(db, Job::Write(write, request)).await,
            Plan::Batch(_, script) => Box::pin(self.script(db, script, &[], request)).await,
            Plan::Script(script, emptied) => Box::pin(self.script(db, script, emptied, request)).await,
            Plan::Savepoint(savepoint) => self.raw_savepoint(db, savepoint, request).await,
        };
        self.may_have_ended |= response.is_err();
        response
    }

    /// Where raw SQL controls the transaction, each job is finished at once, as if it were about to commit.
    async fn guarded(&mut self, db: Connection<'_>, job: Job<'_>) -> Result<Response, DbErr> {
        if self.scope != Scope::Loose {
            return self.run(db, job).await;
        }
        let mut intent = self.shared.open(vec![self.shared.tags.everything()]).await?;
        let response = self.run(db, job).await;
        let paid = self.pay(db, false).await;
        intent.widen(self.invalidated.tags());
        close(intent, response.and_then(|response| paid.map(|()| response))).await
    }

    async fn run(&mut self, db: Connection<'_>, job: Job<'_>) -> Result<Response, DbErr> {
        let snapshot = Arc::clone(&self.state.snapshot);
        let table = |name: &TableName| {
            let table = snapshot.schema().entity_table(name).filter(|table| !table.primary_key.is_empty());
            table.ok_or_else(|| DbErr::Custom(format!("cached-model: the database has no table `{}`", name.name)))
        };
        self.is_in_doubt = true;
        let mut work = self.work(db);
        let response = async {
            match job {
                Job::Write(write, request) => work.write(write, request).await,
                Job::Touch(name, key) => work.touch(table(name)?, key.to_vec()).await.map(|()| Response::done(0, 0)),
                Job::Recount(name) => work.recount(table(name)?).await.map(|fixed| Response::done(0, fixed)),
            }
        };
        let response = response.await;
        let (is_underway, is_callers) = (work.is_underway, work.has_statement_failed);
        self.conclude(response, is_underway, is_callers)
    }

    async fn raw_savepoint(
        &mut self,
        db: Connection<'_>,
        savepoint: &Savepoint,
        request: &Request,
    ) -> Result<Response, DbErr> {
        if matches!(self.scope, Scope::Loose | Scope::Autocommit) {
            return Box::pin(self.loose_savepoint(db, savepoint, request)).await;
        }
        self.is_in_doubt = true;
        let response = db.send(request.clone()).await;
        let response = self.conclude(response, false, true)?;
        let place = |name: &String| self.savepoints.iter().rposition(|(own, _)| own.as_ref() == Some(name));
        match savepoint {
            Savepoint::Set(name) => self.save(Some(name.clone())),
            Savepoint::Release(name) => self.savepoints.truncate(place(name).unwrap_or(usize::MAX)),
            Savepoint::RollBack(name) => match place(name) {
                Some(at) => {
                    self.savepoints.truncate(at + 1);
                    self.roll_back_to(self.savepoints[at].1.clone());
                }
                // A script set it, and everything was paid before that.
                None => {
                    (self.state.pending, self.state.half_done) = Default::default();
                    self.invalidated.counts.doubt();
                }
            },
        }
        Ok(response)
    }

    pub fn nest(&mut self) {
        self.save(None);
    }

    fn save(&mut self, name: Option<String>) {
        self.savepoints.push((name, State { count_moves: self.invalidated.counts.len(), ..self.state.clone() }));
    }

    /// SeaORM undoes a savepoint that it could not set by rolling back the level around it, and then goes on.
    pub fn fail_to_nest(&mut self, error: &DbErr) {
        // PostgreSQL refuses an option only once the savepoint is set.
        if self.shared.backend != DbBackend::Postgres || failure::is_aborted(error) {
            // What an outer level owed may have survived, so its counters are recounted.
            self.is_in_doubt |= !self.savepoints.is_empty();
            self.loosen();
        }
    }

    /// Ends the innermost nested transaction, and returns the state at its start. `None` if there is none.
    pub fn unnest(&mut self) -> Option<State> {
        let at = self.savepoints.iter().rposition(|(name, _)| name.is_none())?;
        self.savepoints.drain(at..).next().map(|(_, state)| state)
    }

    pub fn roll_back_to(&mut self, state: State) {
        self.invalidated.counts.truncate(state.count_moves);
        (self.state, self.is_in_doubt) = (state, false);
    }

    pub fn is_half_done(&self) -> bool {
        self.state.half_done.is_some()
    }

    /// Commits the outermost transaction.
    pub async fn commit(&mut self, transaction: DatabaseTransaction) -> Result<(), DbErr> {
        let db = Connection::Transaction(&transaction);
        self.recover(db).await;
        if self.scope == Scope::Loose {
            self.invalidated.extend([self.shared.tags.everything()]);
            self.invalidated.counts.doubt();
        }
        let (shared, mut announced) = (Arc::clone(&self.shared), None);
        let last = match self.state.half_done.take() {
            Some(error) => Err(error),
            None => self.work(db).pay_but_last().await,
        };
        let (mut intent, paid) = match last {
            Ok(last) => {
                // Counts must not move for an aborted transaction, which only a statement can detect.
                let may_be_aborted = shared.backend == DbBackend::Postgres && self.scope == Scope::Callers;
                let probes = may_be_aborted && self.invalidated.counts.are_any_due(&shared.cache);
                let last = last.or_else(|| probes.then(|| Statement::from_string(shared.backend, "SELECT 1")));
                let pay = async { if let Some(last) = last { db.execute(last).await.map(drop) } else { Ok(()) } };
                let open = async {
                    announced = self.invalidated.counts.announce(&shared.cache, shared.identity).await;
                    shared.open(self.invalidated.tags()).await
                };
                let (intent, paid) = join(open, pay).await;
                match intent {
                    Ok(intent) => (Some(intent), paid),
                    Err(error) => (None, paid.and(Err(error.into()))),
                }
            }
            Err(error) => (None, Err(error)),
        };
        let may_commit = paid.is_ok();
        let outcome = match self.conclude(paid, false, false) {
            // PostgreSQL answers the COMMIT of an aborted transaction with a rollback, and no error.
            Err(error) if !failure::is_aborted(&error) => transaction.rollback().await.or(Ok(())).and(Err(error)),
            _ => transaction.commit().await,
        };
        if self.has_changed_schema {
            self.shared.schemas.outdate();
            // Others read the schema again on a bump, not on an intent. A widened one is closed before we return.
            intent.iter_mut().for_each(|intent| intent.widen([shared.tags.schema()]));
        }
        if let Some(announced) = announced {
            let doubts = announced.settle(may_commit.then_some(&outcome)).await;
            if let Some(intent) = &mut intent {
                intent.widen(doubts);
            }
        }
        match intent {
            Some(intent) => close(intent, outcome).await,
            None => outcome,
        }
    }
}

#[derive(Clone, Copy)]
enum Job<'a> {
    Write(&'a Write, &'a Request),
    Touch(&'a TableName, &'a [Value]),
    Recount(&'a TableName),
}
