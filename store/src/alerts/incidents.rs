//! The incidents that PagerDuty has open, and the subjects that each stands for.

use crate::Result;
use crate::alerts::Turn;
use crate::subjects::AlertStore;

impl AlertStore<'_> {
    /// To call before the incident is triggered, so that none is ever open and unknown.
    pub async fn open_incident(self, turn: &Turn, key: &str, subjects: &[String]) -> Result<()> {
        let insert = sql!(
            "insert into incidents (namespace, connection, key, subject)
             select $turn.namespace, $turn.connection, $key, unnest($subjects::text[])
             on conflict do nothing"
        );
        insert.execute(&self.pool()).await
    }

    /// Takes these subjects out of the incidents that have others left. Returns the keys of the
    /// incidents that have none, which stay on record until [`close_incident`](Self::close_incident).
    pub async fn recover_incidents(self, turn: &Turn, subjects: &[String]) -> Result<Vec<String>> {
        let select = scalar!("{recover_incidents.sql}");
        select.all(&self.pool()).await
    }

    pub async fn close_incident(self, turn: &Turn, key: &str) -> Result<()> {
        let delete = sql!(
            "delete from incidents where namespace = $turn.namespace and connection = $turn.connection and key = $key"
        );
        delete.execute(&self.pool()).await
    }
}
