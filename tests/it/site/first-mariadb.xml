<?xml version="1.0" encoding="UTF-8"?>
<site xmlns="urn:warchain:site">
<metadata format="1" root="bafyreiej36ixs242bj47o754int3irwncftd34kcns34vtdcssifqeuac4" taken="2026-12-31T17:34:21.52434523Z" system="vm Linux 7.3.0-fc-v793 x86_64" vendor="mariadb" version="10.11.19-MariaDB-0+deb12u1" database="harbour" entries="0" files="0" file-bytes="0" tables="4" statements="5" rows="4" row-bytes="12" check="c708d213b41a2d6be934c8a67b5e2fc9"/>
<files>
</files>
<database>
<table name="boats" rows="0" sum="0000000000000000000000000000000000000000000000000000000000000000" check="9efe37ffab8cd515e5f136e1ad1586e4">
  <column name="id" type="INTEGER" source-type="int(11)" nullable="true"/>
</table>
<table name="calls" rows="2" sum="40784fbb8c64d4e6c10a8ae1cdb4ee01460446008c28dcc0ecaa5a4c2cbb16bc" check="a8beac39b2a63e814a242b0f09ff3b41">
  <column name="id" type="INTEGER" source-type="int(11)" nullable="false"/>
</table>
<table name="calls_new" rows="1" sum="e00874642d1b00a075f1c92566065d5f003b640381b7327b9c9fdda7cd09e7f7" check="f9acb1ef959b13ff3e3aa1b64a301b2b">
  <column name="id" type="INTEGER" source-type="int(11)" nullable="false"/>
</table>
<table name="calls_old" rows="1" sum="606fdb575f49d4464b18c1bc67ae90a245c8e1fd0a71aa45500a7ca45fb12ec5" check="f25c77dc484832cd7346765a3efff228">
  <column name="id" type="INTEGER" source-type="int(11)" nullable="false"/>
</table>
<statement makes="trigger" name="`calling`" check="51180e98c893f4473a03193005ab4851">SET SESSION sql_mode = 'STRICT_TRANS_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_CREATE_USER,NO_ENGINE_SUBSTITUTION';%0ACREATE trigger calling after insert on boats for each row insert into harbour.calls values (new.id)</statement>
<statement makes="table" name="boats" check="450ce07a9d29284fdeae856bb14b3f34">CREATE TABLE `boats` (%0A  `id` int(11) DEFAULT NULL%0A) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci</statement>
<statement makes="table" name="calls" check="5d3e593eb96c0720e3dd7ae83e4e7f32">CREATE TABLE `calls` (%0A  `id` int(11) NOT NULL%0A) ENGINE=MRG_MyISAM DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci INSERT_METHOD=LAST UNION=(`calls_old`,`calls_new`)</statement>
<statement makes="table" name="calls_new" check="db1aceab6403e1a3ab912909c30adb24">CREATE TABLE `calls_new` (%0A  `id` int(11) NOT NULL%0A) ENGINE=MyISAM DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci</statement>
<statement makes="table" name="calls_old" check="11b8d1436e9de23f58edb54ac0ee2e05">CREATE TABLE `calls_old` (%0A  `id` int(11) NOT NULL%0A) ENGINE=MyISAM DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci</statement>
<row table="calls" check="411de33f8d7598556d1dc3ff36482ec6"><i>1</i></row>
<row table="calls" check="6179760bb203293fc11364565a94d00f"><i>2</i></row>
<row table="calls_new" check="9450b75924f11422ecfbd53233d74025"><i>2</i></row>
<row table="calls_old" check="82c5041534551118aba9522d55a37b5c"><i>1</i></row>
</database>
<copy>
<metadata format="1" root="bafyreiej36ixs242bj47o754int3irwncftd34kcns34vtdcssifqeuac4" taken="2026-12-31T17:34:21.52434523Z" system="vm Linux 7.3.0-fc-v793 x86_64" vendor="mariadb" version="10.11.19-MariaDB-0+deb12u1" database="harbour" entries="0" files="0" file-bytes="0" tables="4" statements="5" rows="4" row-bytes="12" check="c708d213b41a2d6be934c8a67b5e2fc9"/>
<table name="boats" rows="0" sum="0000000000000000000000000000000000000000000000000000000000000000" check="9efe37ffab8cd515e5f136e1ad1586e4">
  <column name="id" type="INTEGER" source-type="int(11)" nullable="true"/>
</table>
<table name="calls" rows="2" sum="40784fbb8c64d4e6c10a8ae1cdb4ee01460446008c28dcc0ecaa5a4c2cbb16bc" check="a8beac39b2a63e814a242b0f09ff3b41">
  <column name="id" type="INTEGER" source-type="int(11)" nullable="false"/>
</table>
<table name="calls_new" rows="1" sum="e00874642d1b00a075f1c92566065d5f003b640381b7327b9c9fdda7cd09e7f7" check="f9acb1ef959b13ff3e3aa1b64a301b2b">
  <column name="id" type="INTEGER" source-type="int(11)" nullable="false"/>
</table>
<table name="calls_old" rows="1" sum="606fdb575f49d4464b18c1bc67ae90a245c8e1fd0a71aa45500a7ca45fb12ec5" check="f25c77dc484832cd7346765a3efff228">
  <column name="id" type="INTEGER" source-type="int(11)" nullable="false"/>
</table>
<statement makes="trigger" name="`calling`" check="51180e98c893f4473a03193005ab4851">SET SESSION sql_mode = 'STRICT_TRANS_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_CREATE_USER,NO_ENGINE_SUBSTITUTION';%0ACREATE trigger calling after insert on boats for each row insert into harbour.calls values (new.id)</statement>
<statement makes="table" name="boats" check="450ce07a9d29284fdeae856bb14b3f34">CREATE TABLE `boats` (%0A  `id` int(11) DEFAULT NULL%0A) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci</statement>
<statement makes="table" name="calls" check="5d3e593eb96c0720e3dd7ae83e4e7f32">CREATE TABLE `calls` (%0A  `id` int(11) NOT NULL%0A) ENGINE=MRG_MyISAM DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci INSERT_METHOD=LAST UNION=(`calls_old`,`calls_new`)</statement>
<statement makes="table" name="calls_new" check="db1aceab6403e1a3ab912909c30adb24">CREATE TABLE `calls_new` (%0A  `id` int(11) NOT NULL%0A) ENGINE=MyISAM DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci</statement>
<statement makes="table" name="calls_old" check="11b8d1436e9de23f58edb54ac0ee2e05">CREATE TABLE `calls_old` (%0A  `id` int(11) NOT NULL%0A) ENGINE=MyISAM DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci</statement>
</copy>
</site>
