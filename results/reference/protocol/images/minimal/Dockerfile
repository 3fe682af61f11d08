# For start-up and memory: Debian 13 with nothing added.
FROM debian:trixie-slim
CMD ["true"]
