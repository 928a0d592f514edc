//! What PostgreSQL allows its users.

use blobsluice_model::table::TableName;

use super::connection::PostgresConnection;
use super::dialect::PostgresDialect;
use crate::error::Result;
use crate::sql::{Datum, Executor, Naming, Wants};
use crate::transactional::TableUse;

/// Picks a table as `c`, with its schema as `n`. It goes by the catalogue, since naming a table needs USAGE.
const TABLE: &str = "pg_class c join pg_namespace n on n.oid = c.relnamespace and n.nspname = $1::name and c.relname = $2::name";

/// Does what `Catalogue::missing_privileges` promises.
pub async fn missing(connection: &mut PostgresConnection, wants: &Wants) -> Result<Vec<String>> {
    let on_database = |privilege: &str| {
        format!(
            "select format('{privilege} ON DATABASE %I', current_database()) \
             where not has_database_privilege(current_database(), '{privilege}')"
        )
    };
    let on_schema = |privilege: &str| {
        format!(
            "select format('{privilege} ON SCHEMA %I', nspname) from pg_namespace \
             where nspname = $1::name and not has_schema_privilege(oid, '{privilege}')"
        )
    };
    let new_schema = format!(
        "{} and not exists (select from pg_namespace where nspname = $1::name)",
        on_database("CREATE")
    );
    let writes = format!(
        "select format('%s ON %I.%I', string_agg(p, ', '), n.nspname, c.relname) \
         from {TABLE}, unnest(array['SELECT', 'INSERT', 'UPDATE', 'DELETE']) p \
         where not has_table_privilege(c.oid, p) group by n.nspname, c.relname"
    );
    let ownership = format!(
        "select format('the role %s, which owns %I.%I', c.relowner::regrole, n.nspname, c.relname) \
         from {TABLE} where not pg_has_role(c.relowner, 'usage')"
    );
    let mut rows = Vec::new();
    for (name, table_use) in &wants.tables {
        let queries = match table_use {
            TableUse::Create => vec![on_schema("CREATE"), new_schema.clone()],
            TableUse::Write => vec![writes.clone()],
            TableUse::Alter => vec![writes.clone(), ownership.clone()],
        };
        let sql = format!("{} union all {}", on_schema("USAGE"), queries.join(" union all "));
        rows.extend(connection.query(&sql, &parameters(name)).await?);
    }
    if wants.temporary_tables {
        rows.extend(connection.query(&on_database("TEMPORARY"), &[]).await?);
    }
    Ok(rows.into_iter().map(|mut row| row.text()).collect())
}

/// Lets each role do to the `new` tables what it may do to `model`, its owner included.
pub async fn copy_grants(
    connection: &mut PostgresConnection,
    model: &TableName,
    new: &[TableName],
) -> Result<()> {
    let sql = format!(
        "select a.privilege_type, case a.grantee when 0 then 'public' else a.grantee::regrole::text end \
         from {TABLE}, aclexplode(coalesce(c.relacl, acldefault('r', c.relowner))) a \
         where a.grantee <> (select oid from pg_roles where rolname = current_user)"
    );
    let tables = Vec::from_iter(new.iter().map(|name| PostgresDialect.sql_name(name))).join(", ");
    for mut row in connection.query(&sql, &parameters(model)).await? {
        let (privilege, role) = (row.text(), row.text());
        connection.run_script(&format!("grant {privilege} on {tables} to {role}")).await?;
    }
    Ok(())
}

fn parameters(name: &TableName) -> [Datum; 2] {
    [name.schema.as_str().into(), name.name.as_str().into()]
}
