<?xml version="1.0" encoding="UTF-8"?>
<site xmlns="urn:warchain:site">
<metadata format="1" root="bafyreie5zyqr5du5fi56n5ddwg7glnd42j2dix7jbqoqfkbv632gr56wpi" taken="2026-12-31T17:34:22.053080415Z" system="vm Linux 7.3.0-fc-v793 x86_64" vendor="postgresql" version="15.18 (Debian 15.18-0+deb12u1)" database="harbour" entries="0" files="0" file-bytes="0" tables="1" statements="3" rows="1" row-bytes="9" check="68be4708a45d15b99448da8d0d804cf1"/>
<files>
</files>
<database>
<table name="calls" rows="1" sum="a8c448f24a0a6b23a305f8090c5282777854a91e3453cc00d4d5003d010daad0" check="0630d840c25353a10411da477c97235f">
  <column name="year" type="INTEGER" source-type="integer" nullable="true"/>
  <column name="sign" type="CLOB" source-type="public.code" nullable="true"/>
</table>
<statement makes="domain" name="public.code" check="da657ec4253f6764d6a3abe5dc2d010c">CREATE DOMAIN public.code AS text CONSTRAINT long_enough CHECK ((length(VALUE) %3E 2)) NOT VALID</statement>
<statement makes="table" name="calls" check="b5513f9512bb4955ee0aaa7448336bdf">CREATE TABLE public.calls (%0A  year integer,%0A  sign public.code%0A) PARTITION BY LIST (year)</statement>
<statement makes="partition" name="public.calls_2020" check="2a5c921546ed80ce28ca6f0b8a8a98a9">CREATE TABLE public.calls_2020 PARTITION OF public.calls FOR VALUES IN (2020)</statement>
<row table="calls" check="2ac839e73af371d2913fdda2ae509acd"><i>2020</i><t>x</t></row>
</database>
<copy>
<metadata format="1" root="bafyreie5zyqr5du5fi56n5ddwg7glnd42j2dix7jbqoqfkbv632gr56wpi" taken="2026-12-31T17:34:22.053080415Z" system="vm Linux 7.3.0-fc-v793 x86_64" vendor="postgresql" version="15.18 (Debian 15.18-0+deb12u1)" database="harbour" entries="0" files="0" file-bytes="0" tables="1" statements="3" rows="1" row-bytes="9" check="68be4708a45d15b99448da8d0d804cf1"/>
<table name="calls" rows="1" sum="a8c448f24a0a6b23a305f8090c5282777854a91e3453cc00d4d5003d010daad0" check="0630d840c25353a10411da477c97235f">
  <column name="year" type="INTEGER" source-type="integer" nullable="true"/>
  <column name="sign" type="CLOB" source-type="public.code" nullable="true"/>
</table>
<statement makes="domain" name="public.code" check="da657ec4253f6764d6a3abe5dc2d010c">CREATE DOMAIN public.code AS text CONSTRAINT long_enough CHECK ((length(VALUE) %3E 2)) NOT VALID</statement>
<statement makes="table" name="calls" check="b5513f9512bb4955ee0aaa7448336bdf">CREATE TABLE public.calls (%0A  year integer,%0A  sign public.code%0A) PARTITION BY LIST (year)</statement>
<statement makes="partition" name="public.calls_2020" check="2a5c921546ed80ce28ca6f0b8a8a98a9">CREATE TABLE public.calls_2020 PARTITION OF public.calls FOR VALUES IN (2020)</statement>
</copy>
</site>
