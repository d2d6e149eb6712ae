<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars that scripts/dolphinscheduler runs. Nothing is built from this file. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>remora</groupId>
  <artifactId>test-dolphinscheduler</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>org.apache.dolphinscheduler</groupId>
        <artifactId>dolphinscheduler-bom</artifactId>
        <version>3.1.1</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency>
      <groupId>org.apache.dolphinscheduler</groupId>
      <artifactId>dolphinscheduler-standalone-server</artifactId>
      <version>3.1.1</version>
      <exclusions>
        <!-- Maven Central lacks its parent POM, so the script copies it by itself. -->
        <exclusion>
          <groupId>org.apache.dolphinscheduler</groupId>
          <artifactId>dolphinscheduler-scheduler-quartz</artifactId>
        </exclusion>
        <exclusion>
          <groupId>org.apache.dolphinscheduler</groupId>
          <artifactId>dolphinscheduler-ui</artifactId>
        </exclusion>
        <!-- This would look for a Kubernetes cluster at the start. -->
        <exclusion>
          <groupId>org.springframework.cloud</groupId>
          <artifactId>spring-cloud-starter-kubernetes-fabric8-config</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <!-- What dolphinscheduler-scheduler-quartz needs. -->
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter-quartz</artifactId>
    </dependency>
    <dependency>
      <groupId>com.cronutils</groupId>
      <artifactId>cron-utils</artifactId>
    </dependency>
  </dependencies>
</project>
