FROM node:22-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN node scripts/build.mjs --no-check && npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim
# bubblewrap is for the sandbox, openssl for `runnel secrets`, and tini reaps what tools leave behind.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends bubblewrap ca-certificates openssl tini \
  && rm -rf /var/lib/apt/lists/*
# A module anywhere under /app can import "runnel-runtime" and "zod".
WORKDIR /app
COPY --from=build /app/package.json /app/LICENSE ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
RUN ln -s /app/dist/cli/main.js /usr/local/bin/runnel
ENV NODE_ENV=production
USER 1000:1000
ENTRYPOINT ["tini", "--", "runnel"]
CMD ["--help"]
