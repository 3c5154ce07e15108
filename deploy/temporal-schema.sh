#!/bin/sh
# Brings Temporal's two databases to its release's schema. Runs in its admin-tools image, at every start.
set -eu

update() {
    tool="temporal-sql-tool --plugin postgres12 -p 5432 -u temporal --db $1"
    $tool setup-schema -v 0.0
    $tool update-schema -d "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

update temporal temporal
update temporal_visibility visibility
