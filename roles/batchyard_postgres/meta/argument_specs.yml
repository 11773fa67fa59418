---
argument_specs:
  main:
    short_description: Installs the distribution's PostgreSQL, with a database for the store
    options:
      batchyard_postgres_clients:
        type: list
        description: The addresses, as in pg_hba.conf, of the dispatchers and rollup daemons on other hosts.
        elements: str
        default:
          - samenet
      batchyard_postgres_packages:
        type: list
        description: The server's system packages.
        elements: str
