# Stand-ins for the images that infra/production names, from the same programs. Each has only what the real one has
# of them, and runs as the same user.
ARG BASE

FROM ${BASE} AS node
COPY npm /opt/node/lib/node_modules/npm
COPY ca-certificates.crt /opt/node/
ENV NODE_EXTRA_CA_CERTS=/opt/node/ca-certificates.crt
RUN ln -s /opt/node/lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm

FROM ${BASE} AS postgres
RUN mkdir /etc/postgresql-common && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
 && apt-get update && apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-confold postgresql-17 \
 && install -d -o postgres -m 700 /var/lib/postgresql/data && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
ENV PATH=/usr/lib/postgresql/17/bin:$PATH PGDATA=/var/lib/postgresql/data
USER postgres
STOPSIGNAL SIGINT
CMD set -e; if [ ! -e $PGDATA/PG_VERSION ]; then \
      initdb --encoding UTF8 --username $POSTGRES_USER --pwfile $POSTGRES_PASSWORD_FILE; \
      echo 'host all all all scram-sha-256' >>$PGDATA/pg_hba.conf; \
      echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres; \
    fi; exec postgres -c listen_addresses='*'

FROM ${BASE} AS temporal
RUN install -d -o 1000 /home/temporal && echo temporal:x:1000:1000::/home/temporal:/bin/sh >>/etc/passwd
USER temporal

FROM temporal AS server
COPY temporal-server /usr/local/bin/

FROM temporal AS admin-tools
COPY temporal temporal-sql-tool /usr/local/bin/
COPY schema /etc/temporal/schema

FROM ${BASE} AS garage
COPY garage /garage
CMD ["/garage", "server"]
