# ortak, git, and Node.js for installing agents. docs/containers.md says how to use it.
FROM rust:1-bookworm AS build
COPY . /source
RUN cargo install --locked --path /source --root /usr/local

FROM node:22-bookworm
RUN apt-get update && apt-get install --yes --no-install-recommends fuse3 git less && rm -r /var/lib/apt/lists
COPY --from=build /usr/local/bin/ortak /usr/local/bin/ortak
RUN printf '%s\n' 'source <(ortak completions bash)' 'eval "$(ortak shell-init bash)"' >> /etc/bash.bashrc
# The home folder is a volume, so projects, journals and agents outlive the container.
ENV NPM_CONFIG_PREFIX=/home/node/.local
ENV PATH=/home/node/.local/bin:$PATH
USER node
WORKDIR /home/node
