-- A copy of shop.orders that reads only the files that have changed since the last run.
-- `delete+insert` replaces their rows, and the hook takes out those of files that have none left.
{{ config(
    materialized='incremental',
    incremental_strategy='delete+insert',
    unique_key='__file',
    on_schema_change='append_new_columns',
    indexes=[{'columns': ['__file']}, {'columns': ['__sequence']}],
    post_hook="""
        delete from {{ this }} using {{ source('ledger', 'changes') }} as changes
        where changes.pipeline = 'shop' and changes.table_name = 'shop.orders'
            and changes.rows = 0 and changes.file = __file
    """
) }}

select orders.*, changes.sequence as __sequence
from {{ source('ledger', 'changes') }} as changes
join {{ source('shop', 'orders') }} as orders on orders.__file = changes.file
where changes.pipeline = 'shop' and changes.table_name = 'shop.orders'
{% if is_incremental() %}
    and changes.sequence > (select coalesce(max(__sequence), 0) from {{ this }})
{% endif %}
