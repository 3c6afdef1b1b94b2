//! Macros for the derives and fields that inputs, outputs and string enums have in common.

/// Defines an input type. Unknown fields are rejected, so that a misspelling is never ignored.
macro_rules! input {
    ($($item:tt)*) => {
        #[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        $($item)*
    };
}

macro_rules! paged_input {
    ($(#[$meta:meta])* pub struct $name:ident { $($field:tt)* }) => {
        input! {
            $(#[$meta])*
            pub struct $name {
                $($field)*
                /// The maximum items per page: 100 by default, 1,000 at most.
                pub limit: Option<u32>,
                /// The maximum page size in bytes.
                pub max_bytes: Option<u32>,
            }
        }

        impl $name {
            fn page_size(&self) -> $crate::transaction::PageSize {
                $crate::transaction::PageSize::new(self.limit, self.max_bytes)
            }
        }
    };
}

macro_rules! output {
    ($($item:tt)*) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $($item)*
    };
}

/// Defines an enum whose variants have the same snake_case name in JSON, SQL and messages.
macro_rules! word {
    ($(#[$meta:meta])* pub enum $name:ident $variants:tt) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "snake_case")]
        #[schemars(inline)]
        $(#[$meta])*
        pub enum $name $variants

        serde_plain::derive_display_from_serialize!($name);
        serde_plain::derive_fromstr_from_deserialize!($name);

        impl rusqlite::ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<rusqlite::types::ToSqlOutput<'_>> {
                Ok(self.to_string().into())
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(
                value: rusqlite::types::ValueRef<'_>,
            ) -> rusqlite::types::FromSqlResult<Self> {
                value.as_str()?.parse().map_err(rusqlite::types::FromSqlError::other)
            }
        }
    };
}
