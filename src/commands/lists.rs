//! The commands that only print a list.

use remora_api_types::{AuditQuery, DEFAULT_PAGE_SIZE, RunFilter, RunQuery, operations};

use crate::cli;
use crate::failure::Result;
use crate::show::tables;

pub async fn audit(cli::Audit { workflow, run, by, kind, list }: cli::Audit) -> Result<()> {
    let query = AuditQuery { workflow, run, by, kind, ..AuditQuery::default() };
    list.common.list(operations::list_audit(&query), Some(list.limit), tables::AUDIT).await
}

pub async fn backfills(cli::List { limit, common }: cli::List) -> Result<()> {
    common.list(operations::list_backfills(), Some(limit), tables::BACKFILLS).await
}

pub async fn pools(common: cli::Common) -> Result<()> {
    common.list(operations::list_pools(), None, tables::POOLS).await
}

pub async fn runs(args: cli::Runs) -> Result<()> {
    let cli::Runs { filters, limit, before, common } = args;
    let limit = limit.or(filters.backfill.is_none().then_some(DEFAULT_PAGE_SIZE));
    let query = RunQuery { before, ..RunFilter::from(filters).into() };
    common.list(operations::list_runs(&query), limit, tables::RUNS).await
}
